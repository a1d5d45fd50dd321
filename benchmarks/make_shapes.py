"""Write generated people in a shape that stresses one component of LinkR, or product offers from any seed.

python -m benchmarks.make_shapes SHAPE OUT_DIR [--rows 100000] [--seed 1]

OUT_DIR gets truth.csv and one or more files named records*.csv.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.make_people import make_people
from benchmarks.make_products import make_products
from benchmarks.measuring import LabelledDataset
from benchmarks.measuring import ensure_people_table as ensure_plain_table

_WIDE_COLUMN_COUNT, _NOTE_WORD_COUNT, _FILE_COUNT = 60, 150, 200


def add_extra_columns(people: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Add columns of codes, amounts, dates and words. Half are constant per entity, and half vary per record."""
    added, row_count = {}, people.height
    words = people["last_name"].drop_nulls()
    for index in range(_WIDE_COLUMN_COUNT + 1 - people.width):
        random_integers = pl.Series(rng.integers(10 ** (1 + index % 5), size=row_count))
        amounts, dates = random_integers / 100, (random_integers % 20_000).cast(pl.Date)
        values = [
            f"K{index}-" + random_integers.cast(pl.String),
            amounts,
            dates,
            words.gather(random_integers % len(words)),
        ][index % 4]
        values = values.gather(people["entity"].rank("dense") - 1) if index % 8 < 4 else values
        added[f"extra_{index}"] = pl.when(pl.Series(rng.random(row_count) > 0.2)).then(values)
    return people.with_columns(**added)


def add_long_text(people: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Add a note of about 1,000 characters. The records of an entity share about 90% of its words."""
    words = people["last_name"].drop_nulls().str.to_lowercase()
    entity_indexes, notes = people["entity"].rank("dense").to_numpy() - 1, []
    for _ in range(_NOTE_WORD_COUNT):
        entity_words, record_words = rng.integers(len(words), size=(2, people.height))
        notes.append(
            words.gather(np.where(rng.random(people.height) < 0.9, entity_words[entity_indexes], record_words))
        )
    return people.with_columns(notes=pl.concat_str([pl.lit(note_words) for note_words in notes], separator=" "))


def skew_values(people: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Give a large share of the entities the same value, in each of several columns."""
    entity_indexes = people["entity"].rank("dense").to_numpy() - 1
    shares = {"first_name": 0.3, "last_name": 0.4, "dob": 0.2, "street": 0.1, "postcode": 0.5, "phone": 0.2}
    return people.with_columns(
        pl.when(pl.Series(rng.random(people.height)[entity_indexes] < share))
        .then(pl.col(name).drop_nulls().first())
        .otherwise(name)
        .alias(name)
        for name, share in shares.items()
    )


def add_large_entities(people: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Replace a third of the records with noisy variants of five people."""
    count = people.height // 3
    noisy_records = make_people(500, int(rng.integers(2**31)), duplicates=0.8)
    largest = noisy_records["entity"].value_counts().sort("count", "entity").tail(5)["entity"]
    entity_frames = []
    for index, entity in enumerate(largest):
        entity_records = noisy_records.filter(entity=entity).drop("id", "entity")
        mixed = pl.DataFrame(
            [column.gather(rng.integers(entity_records.height, size=count // 5)) for column in entity_records]
        )
        entity_frames.append(mixed.with_columns(entity=pl.lit(f"crowd{index}")))
    large_entity_records = pl.concat(entity_frames)
    combined = pl.concat([people.drop("id").head(people.height - large_entity_records.height), large_entity_records])
    return combined[rng.permutation(combined.height)].insert_column(0, people["id"])


SHAPES = {
    "wide": add_extra_columns,
    "long-text": add_long_text,
    "skewed": skew_values,
    "large-entities": add_large_entities,
    "many-files": lambda people, _: people,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shape", choices=[*SHAPES, "products"])
    parser.add_argument("out", type=Path)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    if args.shape == "products":
        table = make_products(round(args.rows / 2.1), seed=args.seed)["id", "title", "brand", "price", "entity"]
    else:
        dataset = LabelledDataset.from_directory(ensure_plain_table(args.out.parent, args.rows, args.seed))
        plain = dataset.tables["records"].join(dataset.truth, "id", maintain_order="left")
        table = SHAPES[args.shape](plain, np.random.default_rng(args.seed))
    args.out.mkdir(parents=True, exist_ok=True)
    file_count = _FILE_COUNT if args.shape == "many-files" else 1
    for index, chunk in enumerate(table.drop("entity").iter_slices(-(-table.height // file_count))):
        chunk.write_csv(args.out / f"records{index or ''}.csv")
    table["id", "entity"].write_csv(args.out / "truth.csv")


if __name__ == "__main__":
    main()
