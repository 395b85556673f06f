"""The settings that decide which arms are trained and how traffic is allocated to them."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, ValidationError, model_validator
from pydantic_settings import NoDecode

from armlane.arms.base import Arm
from armlane.arms.registry import load_algorithms
from armlane.arms.spec import ArmSpec
from armlane.bandits import BanditName, Bandits
from armlane.common.frozen_model import FrozenModel
from armlane.data.attribution_windows import MAX_ATTRIBUTION_SECONDS
from armlane.data.context import CONTEXT_KEY_PATTERN
from armlane.data.impressions import DEFAULT_PLACEMENT, INTERLEAVED_ARM, SIMILAR_PLACEMENT
from armlane.errors import InputError
from armlane.ranking.fallback import FallbackKind

HOLDOUT_ARM = "holdout"
"""The arm name under which the holdout's users are served and counted."""
NON_HOLDOUT_ARM = "rest"
"""The arm name under which all other users are counted, for comparison with the holdout."""

NAME_PATTERN = r"^[a-z][a-z0-9_-]{0,39}$"
"""For the names of arms and placements."""
DEFAULT_SIMILAR_ARMS = ["item_knn", "session_mf", "mf", "content", "blend"]

OFFLINE_EVALUATION_CASE = 1
AB_TEST_CASE = 2
BANDIT_AB_TEST_CASE = 3
FULL_BANDIT_CASE = 4


def _split_commas(value: Any) -> Any:
    if isinstance(value, str):
        return [name.strip() for name in value.split(",")]
    return value


# These are not `type` statements, which would become named schemas in the OpenAPI document.
Case = Annotated[int, Field(ge=OFFLINE_EVALUATION_CASE, le=FULL_BANDIT_CASE)]
Fraction = Annotated[float, Field(ge=0, le=1)]
PlacementName = Annotated[str, Field(pattern=NAME_PATTERN)]
ContextKey = Annotated[str, Field(pattern=CONTEXT_KEY_PATTERN)]
StringList = Annotated[list[str], NoDecode, BeforeValidator(_split_commas)]
ContextKeyList = Annotated[list[ContextKey], NoDecode, BeforeValidator(_split_commas)]


class Lifecycle(FrozenModel):
    """The settings that can be changed while serving."""

    case: Case = FULL_BANDIT_CASE
    """1: periodic offline evaluation. 2: A/B test. 3: bandit A/B test. 4: full bandit."""
    traffic_fraction: Fraction = 0.2
    """The fraction of traffic in the test under cases 2 and 3. The incumbent gets the rest."""
    bandit: BanditName = Field("thompson", validate_default=True)
    """The bandit of cases 3 and 4."""

    def apply_changes(self, changes: Mapping[str, JsonValue]) -> Lifecycle:
        """Return a validated copy with `changes` applied."""
        return Lifecycle.model_validate(dict(self) | dict(changes))


DEFAULT_LIFECYCLE = Lifecycle()


class PlacementSettings(FrozenModel):
    """A `[placement.NAME]` table. Fields that are None take the top-level setting."""

    similar: bool = False
    """Whether the placement serves /similar instead of /recommend."""
    arms: StringList | None = Field(None, max_length=32)
    """An empty list disables the placement."""
    case: Case | None = None
    traffic_fraction: Fraction | None = None
    bandit: BanditName | None = None
    segment_by: ContextKeyList | None = None
    attribution_seconds: float | None = Field(None, gt=0, le=MAX_ATTRIBUTION_SECONDS)


class RoutingConfig(FrozenModel):
    """Each field is a setting of the same name."""

    case: Case = DEFAULT_LIFECYCLE.case
    traffic_fraction: Fraction = DEFAULT_LIFECYCLE.traffic_fraction
    bandit: BanditName = DEFAULT_LIFECYCLE.bandit
    """These three are the configured `Lifecycle`, which an administrator can override."""
    arms: StringList = Field(
        ["blend", "feedback_mf", "trending", "user_knn", "mf"], min_length=1, max_length=32
    )
    """The competing arms. The first is the initial incumbent."""
    offline_arms: StringList = Field([])
    """Additional arms that compete only under case 1."""
    arm: dict[str, dict[str, Any]] = Field({})
    """Settings by arm name. A name that is not an algorithm's needs an `algorithm` key."""
    bandits: Bandits = Bandits()
    segment_by: ContextKeyList = Field([])
    """The context keys by whose values the bandit keeps separate shares."""
    placement: dict[PlacementName, PlacementSettings] = Field({}, max_length=32)
    fill: FallbackKind = "trending"
    """The fallback that completes a list for which an arm has too few candidates."""
    promotion: Literal["evidence", "best_rate"] = "evidence"
    """What replaces the incumbent in cases 2 and 3: a sequential test, or any higher hit rate."""
    significance: float = Field(0.05, gt=0, lt=1)
    """The significance level of promotions, verdicts and confidence intervals."""
    offline_n: int = Field(10, ge=1, le=100)
    """The length of the lists that case 1 evaluates."""
    new_item_share: Fraction = 0.1
    """The fraction of lists whose last position goes to a new item with few impressions."""
    holdout: float = Field(0.0, ge=0, le=0.5)
    """The fraction of users who are excluded from experiments and always get `holdout_arm`."""
    holdout_arm: str = "popularity"
    follow_up_epochs: int = Field(168, ge=1)
    """How long the holdout, and by default a sticky experiment, counts each user's rewards."""
    seed: int = Field(0, ge=0)
    """Seeds training and the assignment of users to arms."""

    def resolve_placements(self) -> dict[str, RoutingConfig]:
        """Return the configuration of each enabled placement, with its overrides applied."""
        configs = {DEFAULT_PLACEMENT: self}
        for name, settings in ({SIMILAR_PLACEMENT: PlacementSettings()} | self.placement).items():
            overrides = settings.model_dump(
                exclude_none=True, exclude={"similar", "attribution_seconds"}
            )
            if self.is_similar_placement(name):
                overrides.setdefault("arms", DEFAULT_SIMILAR_ARMS)
            if "arms" in overrides:
                overrides["offline_arms"] = []
            configs[name] = self.model_copy(update=overrides)
        return {name: config for name, config in configs.items() if config.arms}

    def is_similar_placement(self, placement: str) -> bool:
        if placement == SIMILAR_PLACEMENT:
            return True
        return placement in self.placement and self.placement[placement].similar

    def get_competing_arms(self) -> list[str]:
        """Return the names of the arms that compete under `case`."""
        if self.case == OFFLINE_EVALUATION_CASE:
            return list(dict.fromkeys(self.arms + self.offline_arms))
        return self.arms

    def get_competing_specs(self) -> dict[str, ArmSpec]:
        return self._resolve_specs(self.get_competing_arms())

    def get_all_specs(self) -> dict[str, ArmSpec]:
        """Return the specs of `arms` and `offline_arms`, whatever `case` is."""
        return self._resolve_specs(self.arms + self.offline_arms)

    def get_served_specs(self) -> dict[str, ArmSpec]:
        """Return the specs of the competing arms and, if there is a holdout, of `HOLDOUT_ARM`."""
        specs = self.get_competing_specs()
        if self.holdout:
            specs[HOLDOUT_ARM] = self._resolve_spec(self.holdout_arm)
        return specs

    def apply_changes(self, changes: Mapping[str, Any]) -> RoutingConfig:
        """Return a copy with `changes` applied, or raise InputError if it is invalid."""
        fields = {name: getattr(self, name) for name in RoutingConfig.model_fields}
        try:
            return RoutingConfig.model_validate(fields | dict(changes))
        except ValidationError as error:
            raise InputError.from_validation_error(error.errors()[0]) from None

    def _resolve_specs(self, names: Iterable[str]) -> dict[str, ArmSpec]:
        return {name: self._resolve_spec(name) for name in names}

    def _resolve_spec(self, name: str) -> ArmSpec:
        arm = self._create_arm(name)
        for member_name in arm.member_names:
            self._validate_member(member_name, parent_name=name)
        return ArmSpec(
            algorithm=self._get_algorithm(name),
            settings=arm.model_dump(mode="json"),
            members=[self._resolve_spec(member_name) for member_name in arm.member_names],
        )

    def _get_algorithm(self, name: str) -> str:
        return str(self.arm.get(name, {}).get("algorithm", name))

    def _get_arm_class(self, name: str) -> type[Arm]:
        algorithm = self._get_algorithm(name)
        algorithms = load_algorithms()
        if algorithm not in algorithms:
            raise ValueError(f"unknown arm {algorithm!r}; expected one of {', '.join(algorithms)}")
        return algorithms[algorithm]

    def _create_arm(self, name: str) -> Arm:
        arm_class = self._get_arm_class(name)
        _validate_arm_name(name)
        settings = dict(self.arm.get(name, {}))
        settings.pop("algorithm", None)
        try:
            return arm_class.model_validate(settings)
        except ValidationError as error:
            details = error.errors()[0]
            details["loc"] = ("arm", name, *details["loc"])
            raise InputError.from_validation_error(details) from None

    def _validate_member(self, name: str, parent_name: str) -> None:
        """Refuse nested members, which also rules out cycles, and arms that need a request."""
        if self._get_arm_class(name).runs_offline and not self._create_arm(name).member_names:
            return
        raise InputError(
            f"member {name!r} has algorithm {self._get_algorithm(name)!r}; "
            "expected a local arm without members of its own",
            f"arm.{parent_name}.of",
        )

    def _validate_arm_list(self, names: list[str], field: str) -> None:
        for name in names:
            self._resolve_spec(name)
            if names.count(name) > 1:
                raise InputError(f"{name!r} is listed twice; expected distinct names", field)

    @model_validator(mode="after")
    def _validate_arms(self) -> Self:
        if DEFAULT_PLACEMENT in self.placement:
            raise InputError(
                "the default placement takes the top-level settings; expected another name",
                f"placement.{DEFAULT_PLACEMENT}",
            )
        self._validate_arm_list(self.arms, "arms")
        for name, settings in self.placement.items():
            self._validate_arm_list(settings.arms or [], f"placement.{name}.arms")
        self._resolve_specs([*self.offline_arms, *self.arm, self.holdout_arm])
        return self


def _validate_arm_name(name: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise ValueError(
            f"arm name {name!r} is invalid; expected at most 40 of a-z, 0-9, _ and -, "
            "starting with a letter"
        )
    if name in (HOLDOUT_ARM, NON_HOLDOUT_ARM):
        raise ValueError(f"arm name {name!r} is reserved for the holdout; expected another name")
    if name == INTERLEAVED_ARM:
        raise ValueError(f"arm name {name!r} is reserved for interleaving; expected another name")
