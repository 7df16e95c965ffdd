from gatpos_bench.report import dataset_page
from gatpos_bench.report.findings import findings
from gatpos_bench.report.standings import Standings, all_standings
from gatpos_bench.results.manifest import SAME_FEATURES_NOTE
from tests.report.boards import Board


def findings_of(board):
    return "\n".join(f"- {each}" for each in findings(board.results, all_standings(board.results)))


def test_a_winner_that_is_level_with_the_majority_class_is_named():
    board = Board().add("churn", "mlp", 88.5).add("churn", "gcn", 80).add("easy", "gcn", 95)
    text = findings_of(board.describe("churn", majority_score=0.88))
    assert "**On churn, the best model is not clearly better than a constant.**" in text
    assert "mlp scores 88.50 in accuracy, and the majority class 88.00" in text
    assert "On easy" not in text


def test_an_error_beats_a_constant_by_being_lower():
    facts = {"majority_score": 0.6, "lower_is_better": True, "bounded": False}
    board = Board().add("good", "gin", 30).add("good", "gcn", 40).add("bad", "gin", 70)
    text = findings_of(board.describe("good", **facts).describe("bad", **facts))
    assert ("On bad, the best" in text, "On good, the best" in text) == (True, False)


def test_a_good_ranking_that_never_names_the_rare_class_is_flagged():
    text = findings_of(Board().add("churn", "mlp", 80, other_test_scores={"f1": 0}))
    assert "mlp, never finds the positive class. With `train.class_weights=balanced`" in text


def test_models_that_cannot_learn_without_features_are_named():
    board = Board().add("bare", "cnn+table", 43.21, noise=0).add("bare", "gcn+table", 90)
    assert "cannot learn" not in findings_of(board)
    text = findings_of(board.describe("bare", notes=[SAME_FEATURES_NOTE]))
    assert "**Some models cannot learn on bare**" in text
    assert "on at least one: cnn+table." in text


def test_whether_a_graph_model_is_needed_is_judged_between_the_validation_winners():
    board = Board().add("social", "gcn", 80).add("social", "mlp", 70, noise=0)
    board.add("social", "linear", 79, val=60)
    board.add("table", "gcn", 79.5).add("table", "boosted-trees", 80, noise=0)
    board.add("means", "boosted-trees", 90, settings={"boosted-trees.hops": 1})
    text = findings_of(board.add("means", "mlp", 60, splits=3))
    assert "**The graph helps on social.**" in text
    assert "gcn is 10.0 points ahead of mlp." in text
    assert "**No graph model is clearly better than the features alone on table.**" in text
    assert "gcn is 0.5 points behind boosted-trees, and gains at most 1.5." in text
    assert "too few trials to say whether a graph model is needed on means" in text


def test_that_the_graph_helps_is_corrected_for_the_number_of_datasets():
    board = Board().add("g", "gcn", 62.5).add("g", "mlp", 60, noise=0)
    assert "**The graph helps on g.**" in findings_of(board)
    for dataset in "hi":
        board.add(dataset, "gcn", 60).add(dataset, "mlp", 60, noise=0)
    assert "**What the graph changes may be chance on g.**" in findings_of(board)


def test_a_row_that_is_erratic_but_above_a_constant_is_not_said_to_be_unable_to_learn():
    board = Board().add("bare", "erratic", 60, noise=15).add("bare", "gcn", 90)
    assert "cannot learn" not in findings_of(board.describe("bare", notes=[SAME_FEATURES_NOTE]))


def page_of(board, dataset):
    page = dataset_page.render(board.results, Standings.of(board.results, dataset))
    return " ".join(page.text.split())


def test_a_page_says_how_much_can_be_had_without_the_graph():
    board = Board().add("g", "gcn", 80).add("g", "mlp", 70, noise=0).add("g", "linear", 79, val=60)
    page = page_of(board.describe("g", majority_score=0.4), "g")
    assert "sees no edges is mlp, and the best that does is gcn. **The first has 75% of" in page
    assert "gains +10.00 points" in page
    assert "lead over a constant answer.**" not in page_of(
        board.describe("g", majority_score=0.9), "g"
    )


def test_the_share_without_the_graph_is_that_of_a_fall_in_an_error():
    board = Board().add("g", "gin", 20, noise=0).add("g", "mlp", 50, noise=0)
    board.describe("g", majority_score=0.6, lower_is_better=True, bounded=False)
    assert "**The first has 25% of" in page_of(board, "g")
