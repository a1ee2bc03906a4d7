import nbformat
import pytest
from nbclient import NotebookClient

from tests.manual.pages import ROOT

# What each must have shown, in its own names.
CHECKS = {
    "deepctr": """
assert model.evaluate(test, verbose=0, return_dict=True)["auc"] > 0.72
assert abs(served - model.predict(rows)[:, 0]).max() < 1e-5
""",
    "din": """
assert areas["attention"] > areas["pooling"] + 0.1
assert (weights.argmax(axis=1) == decisive).mean() > 0.8
""",
    "retrieval": """
assert metrics["recall@10"] > 0.5 > 10 * metrics["popular/recall@10"]
assert answer["items"] == listed["item"].tolist() and answer["items"][0] == "film-26"
""",
    "metapath2vec": """
topics = log.groupby("query:" + log["query"])["interest"].agg(lambda some: some.mode()[0])
assert len(related) == 10 and (topics[related["token"]] == own["interest"].iloc[0]).sum() >= 9
""",
}


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("notebooks/*.ipynb")))
def test_a_notebook_runs_and_shows_what_it_says(name, tmp_path):
    notebook = nbformat.read(ROOT / f"notebooks/{name}.ipynb", 4)
    notebook.cells.append(nbformat.v4.new_code_cell(CHECKS[name]))
    NotebookClient(notebook, timeout=600).execute(cwd=tmp_path)
    outputs = [one for cell in notebook.cells for one in cell.get("outputs", [])]
    printed = "".join(one.get("text", "") for one in outputs).lower()
    assert "warning" not in printed and "tensorflow" not in printed
