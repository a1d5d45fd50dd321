"""Write a seeded table of product offers, and the truth about which are the same product.

python -m benchmarks.make_products ROWS DIRECTORY
"""

import argparse
import random
import string
from pathlib import Path

import polars as pl

_COLOURS = ["black", "white", "silver", "red", "blue", "green"]


def make_products(count: int, shops: int = 3, seed: int = 0, stocked: float = 0.7) -> pl.DataFrame:
    """Generate `count` products. Each shop lists a share of about `stocked` of them, once each, with its own title."""
    rng = random.Random(seed)

    def generate_word() -> str:
        return "".join(rng.choice("bcdfghklmnprstvz") + rng.choice("aeiou") for _ in range(rng.randint(2, 4)))

    brands, words, rows = (
        [generate_word() for _ in range(10 + count // 100)],
        [generate_word() for _ in range(300 + count // 5)],
        [],
    )
    for entity in range(count):
        brand, colour, price = rng.choice(brands), rng.choice(_COLOURS), rng.randint(5, 900)
        letters, number = "".join(rng.choices(string.ascii_uppercase, k=2)), rng.randint(100, 9999)
        # Word frequencies are log-uniform.
        keywords = [words[int(len(words) ** rng.random()) - 1] for _ in range(3)] + rng.sample(words, 2)
        for shop in (shop for shop in range(shops) if rng.random() < stocked):
            title_words = [
                keyword[:-1] if rng.random() < 0.1 else keyword for keyword in keywords if rng.random() < 0.9
            ]
            title_words.insert(rng.randint(0, len(title_words)), f"{letters}{rng.choice(['', '-'])}{number}")
            listed_price = f"{price + rng.choice([0, 0, 1, 5])}.99" if rng.random() < 0.8 else None
            rows.append((str(entity), f"shop{shop}", " ".join([*title_words, colour]).title(), brand, listed_price))
    rng.shuffle(rows)
    table = pl.DataFrame(rows, ["entity", "shop", "title", "brand", "price"], orient="row")
    return table.with_columns(id=pl.format("r{}", pl.int_range(pl.len())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", type=int, help="the approximate row count")
    parser.add_argument("directory", type=Path)
    args = parser.parse_args()
    table = make_products(round(args.rows / 2.1))
    args.directory.mkdir(parents=True, exist_ok=True)
    table[["id", "title", "brand", "price"]].write_csv(args.directory / "records.csv")
    table[["id", "entity"]].write_csv(args.directory / "truth.csv")


if __name__ == "__main__":
    main()
