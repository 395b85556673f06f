import pytest

from armlane.lifecycle.commands import Command
from armlane.settings import Settings
from armlane_worker.epoch_builder import EpochTransition
from armlane_worker.epoch_publisher import EpochPublisher
from armlane_worker.triggers import ARTIFACT_CHECK_SECONDS, TriggerDetector
from tests.harness.data import ImportedInteraction
from tests.harness.imports import import_rows

pytestmark = pytest.mark.anyio


@pytest.fixture
async def epoch(settings, storage, clock):
    publisher = EpochPublisher(settings.routing, storage, clock)
    return await publisher.publish_epoch(EpochTransition(trigger="start"))


@pytest.fixture
def make_detector(settings, storage, clock):
    def make(**changes):
        changed_settings = Settings(**settings.model_dump(exclude_unset=True) | changes)
        return TriggerDetector(changed_settings, storage, clock)

    return make


async def test_no_epoch_triggers_start(make_detector):
    assert make_detector().detect_trigger(None) == "start"


async def test_timer_triggers_after_epoch_seconds(make_detector, epoch, clock):
    detector = make_detector(epoch_seconds=100)
    clock.now += 99
    assert detector.detect_trigger(epoch) is None
    clock.now += 1
    assert detector.detect_trigger(epoch) == "timer"


async def test_events_trigger_at_epoch_events(make_detector, epoch, append_click):
    detector = make_detector(epoch_events=2)
    append_click("ada", "x")
    assert detector.detect_trigger(epoch) is None
    append_click("ada", "y")
    assert detector.detect_trigger(epoch) == "events"


async def test_zero_disables_the_timer_and_the_event_count(
    make_detector, epoch, append_click, clock
):
    append_click("ada", "x")
    clock.now += 1e6
    assert make_detector(epoch_seconds=0, epoch_events=0).detect_trigger(epoch) is None


async def test_import_triggers_an_epoch(make_detector, epoch, storage):
    rows = [ImportedInteraction("ada", "x", 0, 1)]
    import_rows(storage.database, rows)
    assert make_detector().detect_trigger(epoch) == "import"


async def test_changed_settings_trigger_an_epoch(make_detector, epoch):
    assert make_detector(arms=["mf"]).detect_trigger(epoch) == "settings"


async def test_missing_artifact_triggers_repair_at_the_next_check(
    make_detector, epoch, storage, clock
):
    detector = make_detector()
    detector.detect_trigger(epoch)
    storage.artifacts.delete([epoch.checkpoint.snapshot_version])
    assert detector.detect_trigger(epoch) is None
    clock.now += ARTIFACT_CHECK_SECONDS
    assert detector.detect_trigger(epoch) == "repair"


@pytest.mark.usefixtures("clicks", "trainer", "epoch")
async def test_arm_that_a_command_left_untrained_triggers_an_epoch(
    make_detector, settings, storage, clock
):
    arms = ["popularity", "random"]
    publisher = EpochPublisher(settings.routing.apply_changes({"arms": arms}), storage, clock)
    transition = EpochTransition(trigger="change", command=Command(pin="popularity"))
    pinned_epoch = await publisher.publish_epoch(transition)
    assert make_detector(arms=arms).detect_trigger(pinned_epoch) == "settings"
