from linkr_dagster.store.batches import format_created_label


def test_created_batch_label_matches_the_stored_format():
    assert format_created_label("people") == "created by people in version "
