import json

import polars as pl
import pytest

from armlane.data.events import EventType
from armlane.importing.interactions import InteractionFile
from armlane.importing.options import ImportOptions

ORDER_LINES = """\
Name,Email,Financial Status,Paid at,Created at,Lineitem quantity,Lineitem price,Lineitem sku,Tags
#1,ada@x.example,paid,2020-10-06,2020-10-05,2,9.50,mug,
#1,,,,,1,30.00,pan,
#2,bob@x.example,refunded,2020-10-06,2020-10-05,1,9.50,mug,
#2,,,,,1,30.00,pan,
"""
TRACKED_ORDER = {
    "event": "Order Completed",
    "userId": None,
    "anonymousId": "k7",
    "properties": {"products": [{"product_id": "mug"}, {"product_id": "pan"}]},
}
LAYOUTS = {
    "returns.csv": (
        "customer_id,sku,quantity\nada,a,2\nada,a,-2\nada,b,0\n",
        ["ada purchase a", "ada refund a"],
    ),
    "cancellations.csv": (
        "order_id,user,sku,cancelled_at\n1,ada,a,\n2,ada,b,2020-10-05\n",
        ["ada purchase a", "ada refund b"],
    ),
    "transaction-ids.csv": (
        "visitorid,event,itemid,transactionid\n5,view,9,\n5,addtocart,9,\n5,transaction,9,4\n",
        ["5 view 9", "5 add_to_cart 9", "5 purchase 9"],
    ),
    "zero-values.jsonl": (
        '{"FeedbackType": "like", "UserId": "ada", "ItemId": "a", "Value": 0}\n'
        '{"FeedbackType": "dislike", "UserId": "ada", "ItemId": "b", "Value": 0}\n',
        ["ada click a", "ada dismiss b"],
    ),
    "guests.csv": (
        "sessionId;userId;itemId;timeframe\n1;NA;8;52630\n2;NA;9;10310\n3;1;8;75848\n",
        ["session:1 click 8", "session:2 click 9", "1 click 8"],
    ),
    "sessions.csv": ("session_id,item_id,price,position\n1,8,4.5,2\n", ["1 click 8"]),
    "headerless-events.txt": ("u1,buy,a\nu1,view,b\n", ["u1 purchase a", "u1 view b"]),
    "reviews.json": (
        '{"reviewerID": "A", "asin": "B", "helpful": [0, 0], "overall": 5.0, "unixReviewTime": 1}',
        ["A rating B"],
    ),
    "scored-orders.csv": ("order_id,user,item,score\n1,ada,a,2\n", ["ada rating a"]),
    "event-like-ids.txt": ("u1,stream-5,4\n", ["u1 rating stream-5"]),
    "content-types.csv": ("user,item,type\nada,a,film\n", ["ada click a"]),
    "removals.csv": ("user,item,event\nada,a,cart_remove\nada,b,buy\n", ["ada purchase b"]),
    "nested.jsonl": (
        json.dumps(TRACKED_ORDER),
        ["session:k7 purchase mug", "session:k7 purchase pan"],
    ),
}


def read_frame(path, **options):
    return pl.concat(InteractionFile(path, ImportOptions(**options)).read_frames())


def describe_events(frame):
    rows = frame["user_id", "type", "item_id"].rows()
    return [f"{user} {EventType(code).name.lower()} {item}" for user, code, item in rows]


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout_yields_its_events_without_options(write_file, name):
    content, expected = LAYOUTS[name]

    assert describe_events(read_frame(write_file(content, name))) == expected


def test_order_lines_inherit_the_fields_of_their_order(write_file, small_blocks):
    frame = read_frame(write_file(ORDER_LINES))

    assert describe_events(frame) == [
        "ada@x.example purchase mug",
        "ada@x.example purchase pan",
        "bob@x.example refund mug",
        "bob@x.example refund pan",
    ]
    assert set(frame["occurred_at"]) == {1601856000}


def test_purchase_keeps_its_total_quantity_and_order(write_file):
    frame = read_frame(write_file(ORDER_LINES))

    assert frame["value", "quantity", "order_id"].row(0) == (19, 2, "#1")


def test_date_and_time_columns_are_combined(write_file):
    frame = read_frame(write_file("user,item,Date,Time\nada,a,2020-10-05,00:01:05\n"))

    assert frame["occurred_at"].item() == 1601856065


def test_unknown_event_names_are_listed_with_their_option(write_file):
    file = InteractionFile(write_file("user,item,event\n1,a,view\n1,b,zap\n"), ImportOptions())
    file.read_events()

    [description] = file.reader.rejections.describe_reasons()
    assert "--event 'zap=TYPE'" in description


def test_event_option_maps_a_name(write_file):
    frame = read_frame(write_file("user,item,event\n1,b,Zap\n"), event_meanings={"zap": "purchase"})

    assert describe_events(frame) == ["1 purchase b"]
