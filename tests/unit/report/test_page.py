from fedids_report.page import render


def test_the_report_shows_the_figures_and_keeps_names_as_text(table_run):
    results = table_run.results.model_copy(update={"left_out": {"<script>x</script>": "constant"}})
    page = render(results)
    assert f"<td>federation</td><td>{results.evaluation.fused.macro_f1:.3f}</td>" in page
    assert "<td>pooled XGBoost</td>" in page
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "synthetic" not in page
