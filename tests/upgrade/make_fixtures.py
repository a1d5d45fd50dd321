"""Write the workspace fixtures with the `linkr` command of a released version.

python -m tests.upgrade.make_fixtures /path/to/release/.venv/bin/linkr tests/upgrade/fixtures/0.1.0

Each archive holds `workspace/`, and in `expected/` what that release exported and printed. All records are generated.
"""

import argparse
import os
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from benchmarks.make_people import make_people
from benchmarks.make_products import make_products
from benchmarks.make_suppliers import make_suppliers

MATCHER = "people"
AUTHOR = "runa"
PASSWORD = "fixture password"
OVERRIDE_VALUE = "Overridden by a steward"
PLACEHOLDER_PHONE = "555-201-7788"

# Records `twice1` and `twice2` share values that no other record has, so that models store them in frequency tables.
ERASURE_RECORD = {
    "first_name": "Ysolde",
    "last_name": "Quarrington",
    "dob": "1961-07-23",
    "sex": "F",
    "street": "71 Xanthippe Lane",
    "city": "Zennorville",
    "postcode": "90417",
    "email": "ysolde.quarrington@example.org",
    "phone": "555-310-9264",
}
# Every setting that applies to the people scorer, apart from `link`.
CONFIGURED_SETTINGS = """\
scorer: people
fields: {sex: ignore, postcode: postcode}
standardize: {city: [trim]}
keys: [[last_name, dob], [email], [phone]]
extra_keys: [[first_name, postcode]]
thresholds: {match: 0.8, review: 0.2, cut: 0.4}
grouping: around_master
"""
RULE_SETTINGS = """\
rules:
  - fields:
      - {field: last_name, compare: jaro_winkler, domain: person_name}
      - {field: first_name, compare: jaro_winkler, domain: person_name}
      - {field: street, compare: levenshtein, domain: address}
    threshold: 0.9
    review: 0.75
"""


@dataclass(frozen=True)
class FixtureWriter:
    executable: Path
    directory: Path

    @property
    def workspace(self) -> Path:
        return self.directory / "workspace"

    def run_linkr(self, *arguments: str | Path, stdin: str = "") -> str:
        # LOGNAME is the author of steward actions. Without PYTHONPATH, the release cannot import this checkout.
        environment = {"PATH": os.environ["PATH"], "LOGNAME": AUTHOR}
        working_directory = self.workspace if self.workspace.exists() else self.directory
        command = [self.executable, *arguments]
        return subprocess.run(
            command, cwd=working_directory, env=environment, input=stdin, stdout=subprocess.PIPE, text=True, check=True
        ).stdout

    def load_in_two_runs(self, sources: dict[str, pl.DataFrame], settings: str = "") -> None:
        """A second batch of `crm` adds nine records and fills in the last column of another."""
        crm = sources["crm"]
        incomplete_record = crm[-10].with_columns(pl.lit("n/a").alias(crm.columns[-1]))
        for name, records in (sources | {"crm": pl.concat([crm[:-10], incomplete_record])}).items():
            records.write_csv(self.directory / f"{name}.csv")
        file_names = [f"{name}.csv" for name in sources]
        self.run_linkr("init", "workspace", "--from", *file_names, "--id", "id", "--name", MATCHER)
        with (self.workspace / f"assets/matchers/{MATCHER}.yaml").open("a") as file:
            file.write(settings)
        self.run_linkr("run")
        crm[-10:].write_csv(self.workspace / "inbox/crm/second.csv")
        self.run_linkr("run")

    def export_table(self, name: str) -> pl.DataFrame:
        self.run_linkr("export", MATCHER, "--out", self.directory / "export")
        return pl.read_csv(self.directory / f"export/{name}.csv", infer_schema=False)

    def add_decisions(self, override_column: str) -> None:
        """Actions 1 to 4: merge two singletons, split a pair, confirm another pair and override one of its values."""
        clusters = self.export_table("clusters").filter(~pl.col("id").str.starts_with("twice"))
        entities = clusters.group_by("entity_id", maintain_order=True).agg(
            references=pl.format("{}:{}", "source", "id"), is_only_crm=(pl.col("source") == "crm").all()
        )
        members: Sequence[list[str]] = entities.filter("is_only_crm")["references"].to_list()
        singletons = [references[0] for references in members if len(references) == 1]
        pairs = [references for references in members if len(references) == 2]
        self.run_linkr("steward", "merge", MATCHER, *singletons[:2])
        self.run_linkr("steward", "split", MATCHER, pairs[0][0])
        self.run_linkr("steward", "confirm", MATCHER, pairs[1][0])
        self.run_linkr("steward", "override", MATCHER, pairs[1][0], f"{override_column}={OVERRIDE_VALUE}")

    def calibrate_model(self) -> None:
        """Decide every second independent review pair and retrain, which wraps the model in a correction."""
        review = self.export_table("review")
        review = review.filter(pl.col("left_entity_id").is_unique(), pl.col("right_entity_id").is_unique())[::2]
        review.with_columns(decision=pl.lit("not-duplicates")).write_csv(self.directory / "decided.csv")
        self.run_linkr("steward", "import", MATCHER, self.directory / "decided.csv", "--supersede")
        if "stewards decided" not in self.run_linkr("run", "--retrain"):
            raise RuntimeError(f"{len(review)} decided pairs did not calibrate the model")

    def decide_pairs(self) -> None:
        """Actions 1 to 6, on records that are all different apart from `c` and `c2`."""
        keys = ["a", "b", "c", "c2", "d", "e", "f", "g", "h", "i"]
        pl.DataFrame({"id": keys, "code": [key[0] for key in keys]}).write_csv(self.directory / "crm.csv")
        self.run_linkr("init", "workspace", "--from", "crm.csv", "--id", "id", "--name", MATCHER)
        with (self.workspace / f"assets/matchers/{MATCHER}.yaml").open("a") as file:
            file.write("rules: [{fields: [{field: code, compare: exact}]}]\n")
        self.run_linkr("run")
        self.run_linkr("steward", "decide", MATCHER, "crm:a", "crm:b", "keep-right")
        self.run_linkr("steward", "decide", MATCHER, "crm:c", "crm:a", "keep-left")
        sheet = self.directory / "decided.csv"
        sheet.write_text(
            "left_source,left_id,right_source,right_id,decision\ncrm,d,crm,e,keep-right\ncrm,f,crm,g,not-duplicates\n"
        )
        for _ in range(2):
            self.run_linkr("steward", "import", MATCHER, sheet)
        self.run_linkr("steward", "decide", MATCHER, "crm:h", "crm:i", "keep-right")
        self.run_linkr("steward", "reset", MATCHER, "crm:h", "crm:i")

    def write_archive(self, path: Path) -> None:
        self.run_linkr("user", "add", AUTHOR, stdin=PASSWORD)
        self.run_linkr("user", "add", "viewer", "--group", "sales", stdin=PASSWORD)
        expected = self.directory / "expected"
        self.run_linkr("export", MATCHER, "--out", expected)
        for name in ("report.html", "candidates.parquet"):
            (expected / name).unlink()
        (expected / "changes.txt").write_text(self.run_linkr("changes", MATCHER, "--since", "1"))
        (expected / "users.txt").write_text(self.run_linkr("user", "list"))
        # Dagster's instance holds absolute paths, and the store does not depend on it.
        shutil.rmtree(self.workspace / "dagster_home")
        for file in self.workspace.rglob("*"):
            for local_path in (self.directory, self.executable.parent):
                if file.is_file() and bytes(local_path) in file.read_bytes():
                    raise RuntimeError(f"{file} contains the path {local_path}")
        with tarfile.open(path, "w:xz") as archive:
            for name in ("workspace", "expected"):
                archive.add(
                    self.directory / name, name, filter=lambda entry: entry.replace(uname="", gname="", deep=False)
                )


def generate_people(seed: int, row_count: int = 150, noise: float = 1.0) -> pl.DataFrame:
    people = make_people(row_count, seed, noise).drop("entity")
    phone = pl.when(pl.int_range(pl.len()) % 5 == 0).then(pl.lit(PLACEHOLDER_PHONE)).otherwise("phone")
    duplicates = pl.DataFrame([{"id": key, **ERASURE_RECORD} for key in ("twice1", "twice2")])
    return pl.concat([duplicates, people.with_columns(phone=phone)])


def write_workspace(writer: FixtureWriter, name: str) -> None:
    match name:
        case "pairs":
            writer.decide_pairs()
            return
        case "people":
            writer.load_in_two_runs({"crm": generate_people(1)})
        case "people_configured":
            writer.load_in_two_runs({"crm": generate_people(2)}, CONFIGURED_SETTINGS)
        case "people_calibrated":
            writer.load_in_two_runs({"crm": generate_people(3, 300, 2.5)}, "thresholds: {match: 0.99, review: 0.01}\n")
        case "people_linked":
            people = generate_people(4)
            writer.load_in_two_runs({"crm": people[:110], "base": people[110:]}, "link: {reference: base}\n")
        case "rules":
            writer.load_in_two_runs({"crm": generate_people(5)}, RULE_SETTINGS)
        case "organisations":
            writer.load_in_two_runs({"crm": make_suppliers(120).drop("entity")}, "scorer: organisations\n")
        case "text":
            writer.load_in_two_runs({"crm": make_products(50)["id", "title", "price", "brand"]}, "scorer: text\n")
    writer.add_decisions("brand" if name == "text" else "city")
    if name == "people_calibrated":
        writer.calibrate_model()


PEOPLE_FIXTURES = ("people", "people_configured", "people_calibrated", "people_linked")
OTHER_FIXTURES = ("organisations", "text", "rules")
ALL_FIXTURES = (*PEOPLE_FIXTURES, *OTHER_FIXTURES, "pairs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("executable", type=Path, help="the linkr command of the release")
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--only", nargs="+", choices=ALL_FIXTURES)
    arguments = parser.parse_args()
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    for name in arguments.only or ALL_FIXTURES:
        with tempfile.TemporaryDirectory() as directory:
            writer = FixtureWriter(arguments.executable.absolute(), Path(directory))
            write_workspace(writer, name)
            writer.write_archive(arguments.output_directory / f"{name}.tar.xz")


if __name__ == "__main__":
    main()
