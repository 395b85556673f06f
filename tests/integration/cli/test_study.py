import csv

from tests.harness.data import make_clustered_ratings


def test_study_writes_the_report_and_a_row_for_each_epoch_of_each_run(embedded):
    path = embedded.directory / "clusters.csv"
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(make_clustered_ratings())
    design = ["--arms", "random,popularity", "--bandits", "ucb", "--starts", "ratings:0.4"]
    size = ["--no-sweep", "--seeds", 2, "--epochs", 3, "--processes", 1]

    embedded.run("study", path, *design, *size, "--out", "results")

    output_directory = embedded.directory / "results"
    with (output_directory / "results.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    configuration_count = 6  # Two single arms and four cases.
    assert len(rows) == configuration_count * 2 * 3
    assert "clusters.csv" in (output_directory / "report.html").read_text(encoding="utf-8")
