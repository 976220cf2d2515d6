"""The starter model's recipe on a site that neither trained it nor set its threshold."""

from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.processes import output
from benchmarks.sites import Site
from benchmarks.tables import progress, remark, table
from ubefilter.files import shipped
from ubefilter.model.locate import starter_path


def run(bench: Bench) -> None:
    sites = list(bench.sites())
    if len(sites) < 3:
        remark("The starter's trial needs three sites or more.")
        return
    recipe, model = shipped("training") / "starter.toml", bench.scratch / "unseen.model"
    rows = []
    for site in sites:
        progress(f"Building a starter without {site.name}")
        others = [flag for other in sites if other is not site for flag in other.train.flags]
        output(bench.command("train", *others, "--recipe", recipe, "--out", model))
        rows.append([site.name, *_cells(bench, model, site), *_cells(bench, starter_path(), site)])
    measures = ["good mail tagged", "spam tagged"]
    columns = [f"{which}: {measure}" for which in ("Unseen", "Shipped") for measure in measures]
    table("The starter", ["Site", *columns], rows)


def _cells(bench: Bench, model: Path, site: Site) -> list[str]:
    result = bench.ask("evaluate", "--model", model, *site.test.flags)
    false, ham = result["confusion"]["fp"], result["messages"]["ham"]
    return [f"{result['fp_rate']:.2%} ({false} of {ham:,})", f"{result['recall']:.0%}"]
