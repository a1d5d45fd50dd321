"""The keyed hashes by which erased records are recognized. Their secret is a file, apart from the catalog."""

import hashlib
import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl
import sqlalchemy as sa
from numpy.typing import NDArray

from linkr_dagster.digests import compute_key_digests
from linkr_dagster.errors import LinkrError
from linkr_dagster.store import schema
from linkr_dagster.store.atomic_files import write_atomically
from linkr_dagster.store.layout import StorePath
from linkr_dagster.store.store import Store

_SECRET_BYTES = 32
# Stored hashes depend on this value.
_BUCKET_COUNT = 2**16


@dataclass
class HashSet:
    """Keyed hashes of values, and of their buckets.

    BLAKE2 is not vectorized. A lookup therefore assigns each value to a bucket by a fast digest, hashes each distinct
    bucket number once, and hashes only the values whose bucket is in `buckets`.
    """

    digests: set[str] = field(default_factory=set)
    buckets: set[str] = field(default_factory=set)
    # The `compute_key_digests` of keys that were erased under format 1.
    unkeyed_digests: set[int] = field(default_factory=set)


class ErasureRepository:
    """Callers hold the writer lock, unless they only read."""

    def __init__(self, store: Store) -> None:
        self._engine = store.engine
        self._secret_path = store.get_path(StorePath.ERASURE_SECRET)

    def read_erased_keys(self, source: str) -> dict[tuple[str, ...], HashSet]:
        """Return the hashes of the erased keys of `source`, by the columns that made up the key."""
        hashes_by_columns: dict[tuple[str, ...], HashSet] = {}
        with self._engine.connect() as connection:
            for row in connection.execute(schema.erasures.select().filter_by(source=source)):
                hashes = hashes_by_columns.setdefault(tuple(row.key_columns), HashSet())
                if row.bucket is None:
                    hashes.unkeyed_digests.add(int(row.digest))
                else:
                    hashes.digests.add(row.digest)
                    hashes.buckets.add(row.bucket)
        return hashes_by_columns

    def read_fingerprints(self) -> HashSet:
        with self._engine.connect() as connection:
            rows = connection.execute(schema.erased_fingerprints.select()).all()
        return HashSet({row.digest for row in rows}, {row.bucket for row in rows})

    def add_key(self, connection: sa.Connection, source: str, key_columns: Sequence[str], key: str) -> None:
        hashes = {"digest": self.hash_text(key), "bucket": self._hash_bucket_of(key)}
        connection.execute(schema.erasures.insert().values(source=source, key_columns=key_columns, **hashes))

    def add_fingerprints(self, anchors_by_fingerprint: Mapping[str, str]) -> None:
        """Store the hash of each new fingerprint, in the bucket of its anchor."""
        stored_digests = self.read_fingerprints().digests
        rows = [
            {"digest": digest, "bucket": self._hash_bucket_of(anchor)}
            for fingerprint, anchor in anchors_by_fingerprint.items()
            if (digest := self.hash_text(fingerprint)) not in stored_digests
        ]
        if rows:
            with self._engine.begin() as connection:
                connection.execute(schema.erased_fingerprints.insert(), rows)

    def match_keys(self, keys: pl.Series, hashes: HashSet) -> pl.Series:
        """Return a mask of the `keys` that are in `hashes`."""
        fast_digests = compute_key_digests(keys)
        is_erased = np.isin(fast_digests, np.array(list(hashes.unkeyed_digests), np.uint64))
        indices = np.flatnonzero(self._match_buckets(fast_digests, hashes.buckets))
        for index, key in zip(indices, keys.gather(indices), strict=True):
            is_erased[index] |= key is not None and self.hash_text(key) in hashes.digests
        return pl.Series(is_erased)

    def match_anchors(self, anchors: pl.Series, hashes: HashSet) -> pl.Series:
        """Return a mask of the `anchors` that are in a bucket of `hashes`. It has false positives."""
        return pl.Series(self._match_buckets(compute_key_digests(anchors), hashes.buckets)) & anchors.is_not_null()

    def hash_text(self, text: str) -> str:
        """Return the 64-bit keyed BLAKE2b of `text`, in decimal like the digests of format 1."""
        return str(int.from_bytes(hashlib.blake2b(text.encode(), key=self._secret, digest_size=8).digest()))

    def _match_buckets(self, fast_digests: NDArray[np.uint64], buckets: Collection[str]) -> NDArray[np.bool_]:
        numbers = (fast_digests % _BUCKET_COUNT).astype(np.int64)
        is_selected = np.zeros(_BUCKET_COUNT, np.bool_)
        for number in np.flatnonzero(np.bincount(numbers)).tolist() if buckets else ():
            is_selected[number] = self._hash_bucket(number) in buckets
        return is_selected[numbers]

    def _hash_bucket_of(self, text: str) -> str:
        return self._hash_bucket(int(compute_key_digests(pl.Series([text]))[0]) % _BUCKET_COUNT)

    def _hash_bucket(self, number: int) -> str:
        return self.hash_text(f"\0bucket {number}")

    @cached_property
    def _secret(self) -> bytes:
        """The secret, which the first erasure creates. A new one would silently readmit every erased record."""
        if not self._secret_path.exists():
            if self._has_keyed_hashes():
                raise LinkrError(
                    t"{self._secret_path} is missing, and erased records cannot be recognized without it. "
                    t"Restore that file from a backup."
                )
            with write_atomically(self._secret_path) as file:
                file.write(secrets.token_bytes(_SECRET_BYTES))
        return self._secret_path.read_bytes()

    def _has_keyed_hashes(self) -> bool:
        with self._engine.connect() as connection:
            return any(
                connection.execute(table.select().where(table.c.bucket.is_not(None)).limit(1)).first()
                for table in (schema.erasures, schema.erased_fingerprints)
            )
