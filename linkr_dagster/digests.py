"""Vectorized, unkeyed digests of strings. Stored keys and hashes depend on them, so they must never change."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

type UInt64Array = NDArray[np.uint64]

HASH_BATCH_ROWS = 8192


def compute_key_digests(keys: pl.Series) -> UInt64Array:
    """Return stable digests of `keys`. A null has the digest of the empty string."""
    batches = keys.fill_null("").to_frame().iter_slices(HASH_BATCH_ROWS)
    return np.concatenate([np.empty(0, np.uint64), *(_hash_strings(batch.to_series()) for batch in batches)])


def _hash_strings(texts: pl.Series) -> UInt64Array:
    """Hash each string as the sum of its 8-byte words, each salted by its index, which NumPy can vectorize."""
    byte_lengths = texts.str.len_bytes().to_numpy().astype(np.int64)
    padding = pl.Series(["\0" * (8 - remainder) for remainder in range(8)]).gather(byte_lengths % 8)
    words = np.frombuffer((texts + padding).str.join("").cast(pl.Binary).item(), dtype="<u8")
    word_counts = byte_lengths // 8 + 1
    start_offsets = word_counts.cumsum() - word_counts
    salts = _mix_bits(np.arange(1, word_counts.max() + 1, dtype=np.uint64))
    word_indices = np.arange(len(words)) - np.repeat(start_offsets, word_counts)
    return _mix_bits(
        np.add.reduceat(_mix_bits(words ^ salts[word_indices]), start_offsets) + byte_lengths.astype(np.uint64)
    )


def _mix_bits(words: UInt64Array) -> UInt64Array:
    """Apply the SplitMix64 finalizer, in which every input bit affects every output bit."""
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))
