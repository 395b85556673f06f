import pytest

from armlane.errors import InputError
from armlane.importing.catalogue import CatalogueFile, is_catalogue
from armlane.importing.options import ColumnRole, ImportOptions
from armlane.importing.rejections import RejectionReason
from tests.harness.shared_data import get_shared_file

EQUIVALENT_CATALOGUES = {
    "movies.csv": 'movieId,title,genres\n007,"Lamp, tall",home|light\n',
    "movies.dat": "007::Lamp, tall::home|light\n",
    "stock.csv": "Stock list\n\nSKU;Product Name;Category\n007;Lamp, tall;home | light\n",
    "items.jsonl": '{"id": "007", "name": "Lamp, tall", "categories": ["home", "light"]}',
}
POSSIBLE_ORDERS = [
    "SKU,Name,Price,Customer Email\na,Lamp,9,ada@x.example\n",
    "SKU,Name,Price,Wer\na,Lamp,9,Ada\na,Lamp,9,Bob\n",
]


def read_edits(path, property_headings=None, **options):
    return CatalogueFile(path, ImportOptions(**options), property_headings).read_items().edits


@pytest.mark.parametrize("name", EQUIVALENT_CATALOGUES)
def test_catalogue_is_recognised(write_file, name):
    assert is_catalogue(write_file(EQUIVALENT_CATALOGUES[name], name), ImportOptions())


@pytest.mark.parametrize("name", EQUIVALENT_CATALOGUES)
def test_equivalent_catalogues_yield_the_same_edits(write_file, name):
    edits = read_edits(write_file(EQUIVALENT_CATALOGUES[name], name))

    assert edits == [{"item_id": "007", "title": "Lamp, tall", "categories": ["home", "light"]}]


@pytest.mark.parametrize(
    "content",
    [
        "1,2,5\n",
        "user,item,title\n1,2,Lamp\n",
        "Leser,ISBN,Title\n1,2,Emma\n3,2,Emma\n",
        *POSSIBLE_ORDERS,
    ],
)
def test_interactions_are_not_recognised_as_a_catalogue(write_file, content):
    assert not is_catalogue(write_file(content), ImportOptions())


@pytest.mark.parametrize("role", [ColumnRole.USER, ColumnRole.VALUE, ColumnRole.TIME])
def test_interaction_column_option_rules_out_a_catalogue(write_file, role):
    path = write_file("sku,title,x\na,Lamp,1\n")

    assert not is_catalogue(path, ImportOptions(columns={role: "x"}))


def test_unmapped_columns_become_properties(write_file):
    path = write_file("sku,title,Price,hidden,expires\na,,9.50,TRUE,2020-10-05\n")

    assert read_edits(path) == [
        {
            "item_id": "a",
            "hidden": True,
            "expires_at": 1601856000,
            "properties": {"Price": 9.5},
        }
    ]


def test_property_columns_extend_the_json_properties(write_file):
    path = write_file('sku\tproperties\tPrice\na\t{"stock": 3}\t9\n')

    assert read_edits(path) == [{"item_id": "a", "properties": {"stock": 3, "Price": 9}}]


def test_later_row_overrides_only_its_non_empty_cells(write_file):
    path = write_file("sku,title,tags\na,Lamp,home\na,Tall lamp,\n")

    contents = CatalogueFile(path, ImportOptions()).read_items()

    assert contents.edits == [{"item_id": "a", "title": "Tall lamp", "categories": ["home"]}]
    assert contents.row_count == 2


def test_title_column_option_is_used(write_file):
    path = write_file("sku,Bezeichnung\na,Lampe\n")

    edits = read_edits(path, columns={ColumnRole.TITLE: "Bezeichnung"})

    assert edits == [{"item_id": "a", "title": "Lampe"}]


def test_order_history_yields_titles_only_from_rows_with_a_user(write_file):
    path = write_file(
        "StockCode,Description,CustomerID,Country\na,Lamp,17850,France\na,damaged,,France\n"
    )

    assert read_edits(path) == [{"item_id": "a", "title": "Lamp"}]


@pytest.mark.parametrize("content", POSSIBLE_ORDERS)
def test_possible_orders_yield_no_properties_by_default(write_file, content):
    contents = CatalogueFile(write_file(content), ImportOptions()).read_items()

    assert contents.edits == [{"item_id": "a", "title": "Lamp"}]
    assert "No properties are imported" in contents.notes[0]


@pytest.mark.parametrize("content", POSSIBLE_ORDERS)
def test_possible_orders_yield_the_named_properties(write_file, content):
    edits = read_edits(write_file(content), property_headings=["Price"])

    assert edits == [{"item_id": "a", "title": "Lamp", "properties": {"Price": 9}}]


def test_unknown_property_heading_is_refused(write_file):
    with pytest.raises(InputError, match="--properties names 'Price'"):
        read_edits(write_file("sku,title\na,Lamp\n"), property_headings=["Price"])


def test_year_9999_clears_the_expiry(write_file):
    edits = read_edits(write_file("sku,expiry\na,9999-12-31\n"))

    assert edits == [{"item_id": "a", "expires_at": None}]


@pytest.mark.parametrize(
    ("heading", "cell", "reason"),
    [
        ("title", "", RejectionReason.ID_ONLY),
        ("title", "x" * 1001, RejectionReason.INVALID_TEXT),
        ("tags", "x|" * 101, RejectionReason.TOO_MANY_CATEGORIES),
        ("hidden", "maybe", RejectionReason.INVALID_HIDDEN_FLAG),
        ("expiry", "12/30", RejectionReason.INVALID_TIME),
        ("expiry", "2030", RejectionReason.INCOMPLETE_EXPIRY),
        ("expiry", "0", RejectionReason.INCOMPLETE_EXPIRY),
        ("properties", "[1]", RejectionReason.INVALID_PROPERTIES),
        ("properties", "{", RejectionReason.INVALID_PROPERTIES),
        ("properties", '{"a":' * 254 + "1" + "}" * 254, RejectionReason.OVERSIZED_PROPERTIES),
    ],
    ids=lambda value: str(value)[:40],
)
def test_invalid_cell_rejects_only_its_row(write_file, heading, cell, reason):
    path = write_file(f"sku\t{heading}\tbrand\na\t{cell}\t\nb\t\tAcme\n")
    file = CatalogueFile(path, ImportOptions())

    assert file.read_items().edits == [{"item_id": "b", "properties": {"brand": "Acme"}}]
    assert list(file.reader.rejections.summaries) == [reason]


def test_movielens_100k_has_its_titles_and_genres():
    items = {edit["item_id"]: edit for edit in read_edits(get_shared_file("ml-100k/u.item"))}

    assert len(items) == 1682
    assert items["543"]["title"] == "Misérables, Les (1995)"
    assert items["1"]["categories"] == ["Animation", "Children's", "Comedy"]


SHOP_PRODUCTS = """\
ID,SKU,Name,Published,Visibility in catalog,In stock?,Regular price,Categories,Parent
1,mug,Mug,1,visible,1,8,"Home > Kitchen, Gifts\\, small",
2,pan,Pan,1,hidden,1,30,Home,
3,pot,Pot,-1,visible,1,30,Home,
4,cap,Cap,1,visible,,,Hats,
5,,Cap - S,1,visible,0,12,,id:4
6,cap-m,Cap - M,1,visible,1,14,,cap
7,,Jug,1,visible,1,5,Home,
"""


def read_items_by_id(path):
    assert is_catalogue(path, ImportOptions())
    return {edit["item_id"]: edit for edit in read_edits(path)}


def test_any_availability_column_hides_an_item(write_file):
    items = read_items_by_id(write_file(SHOP_PRODUCTS))

    assert [item_id for item_id, item in items.items() if item["hidden"]] == ["pan", "pot"]


def test_plural_category_column_is_split_at_commas(write_file):
    items = read_items_by_id(write_file(SHOP_PRODUCTS))

    assert items["mug"]["categories"] == ["Home > Kitchen", "Gifts, small"]


def test_variants_join_their_parent_with_their_lowest_price(write_file):
    items = read_items_by_id(write_file(SHOP_PRODUCTS))

    assert sorted(items) == ["cap", "mug", "pan", "pot"]
    assert (items["cap"]["title"], items["cap"]["properties"]["Regular price"]) == ("Cap", 12)


def test_row_without_a_sku_points_to_the_id_column(write_file):
    file = CatalogueFile(write_file(SHOP_PRODUCTS), ImportOptions())
    file.read_items()

    [description] = file.reader.rejections.describe_reasons()
    assert description.endswith("--item-column ID")


def test_rows_with_one_handle_are_one_item(write_file):
    path = write_file(
        "Handle,Title,Status,Variant SKU,Variant Price\n"
        "cap,Cap,active,cap-s,12.00\ncap,,,cap-m,14.00\nmug,Mug,draft,mug-1,8.00\n"
    )

    items = read_items_by_id(path)

    assert (items["cap"]["hidden"], items["mug"]["hidden"]) == (False, True)
    assert items["cap"]["properties"]["Variant Price"] == 12


def test_product_feed_sets_availability_price_and_expiry(write_file):
    path = write_file(
        "id\ttitle\tavailability\tprice\tproduct_type\texpiration_date\n"
        'a\t"Oslo" mat\tout of stock\t9.50 EUR\tFood, Drink > Tea\t2020-10-05T01:00+0100\n'
        'b\tShade 12"\tin_stock\t1,200.00 EUR\t\t\n'
    )

    items = read_items_by_id(path)

    assert items["a"] == {
        "item_id": "a",
        "title": '"Oslo" mat',
        "categories": ["Food, Drink > Tea"],
        "hidden": True,
        "expires_at": 1601856000,
        "properties": {"availability": "out of stock", "price": 9.5},
    }
    assert (items["b"]["title"], items["b"]["properties"]["price"]) == ('Shade 12"', 1200)


@pytest.mark.parametrize("total_row", ["Total,,9", ",Grand total,9"])
def test_total_row_is_skipped(write_file, total_row):
    file = CatalogueFile(write_file(f"sku,title,price\na,Lamp,9\n{total_row}\n"), ImportOptions())

    assert [edit["item_id"] for edit in file.read_items().edits] == ["a"]
    assert list(file.reader.rejections.summaries) == [RejectionReason.TOTAL_ROW]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (
            "items.csv",
            "ITEM_ID,GENRES,CREATION_TIMESTAMP\n07,a|b,1601856000\n",
            {"published_at": 1601856000},
        ),
        (
            "items.jsonl",
            '{"ItemId": "07", "IsHidden": true, "Categories": ["a", "b"], "Comment": "Lamp"}',
            {"hidden": True, "title": "Lamp"},
        ),
        (
            "articles.csv",
            "article_id,product_code,prod_name,categories,detail_desc\n07,0,Lamp,\"['a', 'b']\",\n",
            {"title": "Lamp"},
        ),
        (
            "meta.jsonl",
            '{"title": "Lamp", "categories": ["a", "b"], "details": {"x": 1}, "parent_asin": "07"}',
            {"title": "Lamp"},
        ),
    ],
)
def test_data_set_layout_is_a_catalogue(write_file, name, content, expected):
    item = read_items_by_id(write_file(content, name))["07"]

    assert item | expected | {"categories": ["a", "b"]} == item


def test_oversized_property_is_left_out_and_its_item_is_kept(write_file):
    path = write_file(f"sku,title,body,brand\na,Lamp,{'x' * 200_000},Acme\n")

    assert read_edits(path) == [{"item_id": "a", "title": "Lamp", "properties": {"brand": "Acme"}}]


def test_availability_flag_is_a_boolean_property(write_file):
    [edit] = read_edits(write_file("sku,title,in_stock\na,Lamp,Yes\n"))

    assert edit["properties"]["in_stock"] is True
