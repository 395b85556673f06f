"""The examples of the manual, executed as they are printed."""

import os
from contextlib import closing
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect

from tests.harness.checkout import read_code_blocks
from tests.harness.installation import ARMLANE_PROGRAM, BackgroundProcess, get_item_ids
from tests.harness.ports import LOOPBACK, reserve_port
from tests.harness.shared_data import get_shared_file
from tests.harness.waiting import wait_until

SHOP_LIST_LENGTH = 8


def test_plugin_arm_serves_the_least_popular_items(embedded):
    embedded.install_plugin_arm("long_tail", "LongTail", read_code_blocks("arms.md", "python")[0])
    # Item k has k hits, and the arm requires 3.
    embedded.import_rows([(user, item) for item in range(1, 9) for user in range(item)])
    server = embedded.serve("--arms", "long_tail")
    assert get_item_ids(server.recommend("ada", 2)) == ["3", "4"]


class TestShopGuide:
    @pytest.fixture(scope="class")
    @classmethod
    def guide(cls, class_installation):
        """Run the guide's shell commands, which leave the service and the example shop running."""
        directory = class_installation.directory
        transactions = get_shared_file("online-retail/transactions.csv.gz")
        (directory / transactions.name).symlink_to(transactions)
        shop_port = reserve_port()
        script = "".join(read_code_blocks("shop.md", "sh"))
        # The guide ends with an experiment whose remote arm allows items that were clicked.
        script += """call PUT admin/pin '{"arm": "blend"}'\n"""
        script = script.replace("8080", "SHOP_PORT").replace("8000", str(reserve_port()))
        script = script.replace("SHOP_PORT", str(shop_port))
        environment = class_installation.environment | {
            "PATH": f"{ARMLANE_PROGRAM.parent}:{os.environ['PATH']}",
            "no_proxy": "*",
        }
        shell = BackgroundProcess(
            ["bash", "-ec", script],
            environment=environment,
            directory=directory,
            log_path=directory / "guide.log",
        )
        with closing(shell):
            assert shell.wait(180) == 0, shell.read_log()
            shop_url = f"http://{LOOPBACK}:{shop_port}"
            wait_until(
                lambda: httpx.get(shop_url, trust_env=False), ignored_errors=[httpx.TransportError]
            )
            yield SimpleNamespace(shop_url=shop_url, log=shell.read_log())

    def test_import_counts_the_rows_without_a_customer(self, guide):
        assert "135,080 rejected" in guide.log

    def test_click_in_the_shop_is_a_hit(self, guide, page):
        page.goto(guide.shop_url)
        page.locator("#items button").first.click()
        expect(page.get_by_role("status")).to_contain_text("was a hit")

    def test_click_follows_the_visitor_through_login(self, guide, page, class_installation):
        page.goto(guide.shop_url)
        buttons = page.locator("#items button")
        clicked_title = buttons.first.text_content()
        buttons.first.click()
        expect(page.get_by_role("status")).to_contain_text("was a hit")
        page.get_by_label("Sign in as").fill("newcomer")
        page.keyboard.press("Enter")

        expect(page.get_by_text("You are newcomer")).to_be_visible()
        expect(buttons).to_have_count(SHOP_LIST_LENGTH)
        assert {clicked_title, "POSTAGE"}.isdisjoint(buttons.all_text_contents())
        event = class_installation.export_rows("feedback")[-1]
        assert event["user_id"] == "newcomer"
        assert event["attributed_to"] == event["recommendation_id"] != ""
