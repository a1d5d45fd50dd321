"""Status texts and warnings about a workspace's batches, targets and models."""

from dataclasses import dataclass, replace
from typing import Literal

from linkr_dagster.engine.config_warnings import collect_config_warnings
from linkr_dagster.errors import Message, add_cli_hint
from linkr_dagster.ingestion.quarantine import list_failed_checks
from linkr_dagster.matching.core.outdated import OUTDATED_MODEL_MESSAGE
from linkr_dagster.resolution.inputs import RunInputs, gather_inputs
from linkr_dagster.store.batches import Batch
from linkr_dagster.store.deliveries import DeliveryRepository
from linkr_dagster.store.hold_reasons import HoldCode, HoldReason, describe_releasable_hold
from linkr_dagster.store.store import Store
from linkr_dagster.store.versions import Version
from linkr_dagster.transfers.delivery import describe_merged_remaining, get_pending_delivery_state


@dataclass(frozen=True)
class BatchState:
    """A batch's state. The fronts branch on `code` and the flags, and only display `text` and `detail`."""

    # The batch's status, or "held", "quarantined", "superseded" or "uploaded".
    code: str
    text: str
    detail: str
    is_releasable: bool
    requires_source_mode: bool
    # Whether a matcher's published version includes the batch.
    is_published: bool
    is_discardable: bool


def list_batch_states(store: Store, *sources: str) -> list[tuple[Batch, BatchState]]:
    hold_texts = {
        batch_id: describe_releasable_hold(batch_id, reason) for batch_id, reason in store.batches.get_holds("").items()
    }
    hold_texts |= {
        batch.id: text
        for name in store.workspace.matchers
        for batch, text in gather_inputs(store, name).hold_reasons.items()
    }
    stored_holds = store.batches.get_holds()
    heads = filter(None, (results.read_head() for results in store.list_results()))
    published_ids = {batch_id for head in heads for batch_id in head.manifest.batch_ids}
    matched_sources = {source for matcher in store.workspace.matchers.values() for source in matcher.sources}
    states = []
    for batch in store.batches.list_batches(*sources):
        hold_text = None if batch.is_removed else hold_texts.get(batch.id)
        state = _build_batch_state(batch, hold_text, stored_holds.get(batch.id), batch.id in published_ids)
        if state.code == "staged" and not state.is_published and batch.source in matched_sources:
            state = replace(state, text=f"{state.text}, not published yet")
        states.append((batch, state))
    return states


def _build_batch_state(
    batch: Batch, hold_text: str | None, stored_hold: HoldReason | None, is_published: bool
) -> BatchState:
    if hold_text and stored_hold and HoldCode.PENDING_UPLOAD in stored_hold.codes:
        upload_detail = batch.message or hold_text
        return BatchState("uploaded", f"held: {upload_detail}", upload_detail, False, False, False, is_discardable=True)
    code, detail = ("held", hold_text) if hold_text else (batch.status, batch.message)
    if is_superseded := bool(stored_hold and HoldCode.SUPERSEDED in stored_hold.codes):
        code, detail = "superseded", f"{stored_hold}."
    text = f"{code}: {detail}".rstrip(": ")
    if has_withheld_deletions := bool(batch.load and batch.load.deletion_hold_reason):
        text += f", but {_describe_withheld_deletions(batch)}"
        deletion_note = _describe_withheld_deletions(batch)
        detail = Message.from_template(t"{detail} {deletion_note}") if detail else deletion_note
    if hold_text and stored_hold and HoldCode.QUARANTINED in stored_hold.codes and not is_superseded:
        code = "quarantined"
    is_releasable = has_withheld_deletions or bool(hold_text and stored_hold)
    return BatchState(
        code,
        text,
        detail,
        is_releasable,
        requires_source_mode=bool(hold_text) and not is_releasable,
        is_published=is_published,
        is_discardable=not is_published and (bool(hold_text) or batch.status == "failed"),
    )


def get_target_state(store: Store, name: str) -> tuple[str, Literal["good", "caution", "bad", ""], str]:
    """Return the target's state label, its severity and a detail text."""
    last_delivery = DeliveryRepository(store, name).read_state()
    if last_delivery.error:
        return "Failed", "bad", last_delivery.error
    if not last_delivery.fingerprint:
        return "Not delivered yet", "", ""
    row_summary = f"{last_delivery.row_count:,} rows"
    if last_delivery.merged_remaining_count:
        row_summary += f". {describe_merged_remaining(last_delivery.merged_remaining_count)}"
    return (
        ("Out of date", "caution", row_summary)
        if get_pending_delivery_state(store, name)
        else ("Up to date", "good", row_summary)
    )


def list_outdated_model_notes(store: Store) -> list[str]:
    heads = {name: store.get_results(name).read_head() for name in store.workspace.matchers}
    return [f"{name}: {OUTDATED_MODEL_MESSAGE}" for name, head in heads.items() if head and head.has_outdated_model]


def list_run_notes(store: Store, name: str) -> list[str]:
    """List the warnings about the matcher's published version and its inputs."""
    inputs, version = gather_inputs(store, name), store.get_results(name).require_head()
    holds = store.batches.get_holds(name)
    notes: list[str] = [
        Message.from_template(t"{batch.source}/{batch.file} is held: {reason}")
        for batch, reason in inputs.hold_reasons.items()
        if batch.id not in holds or holds[batch.id].needs_decision
    ]
    if inputs.has_outdated_model:
        notes.append(OUTDATED_MODEL_MESSAGE)
    if inputs.settings_are_held:
        notes.append(
            add_cli_hint(t"Its settings were rolled back, and are held.", t"`linkr release {name}` applies them again.")
        )
    staged_batches = [*inputs.hold_reasons, *(batch for batches in inputs.batches.values() for batch in batches)]
    notes += [
        Message.from_template(t"{batch.source}/{batch.file}: {_describe_withheld_deletions(batch)}")
        for batch in staged_batches
        if batch.loaded.deletion_hold_reason
    ]
    for batch in _list_recent_batches(inputs, store.get_results(name).read_version(version.number - 1)):
        load, origin = batch.loaded, f"{batch.source}/{batch.file}"
        notes += [f"{origin}: {note}" for note in load.notes]
        notes += [f"{origin}: failed {check.title}." for check in list_failed_checks(load)]
        if load.rejected_count:
            notes.append(
                add_cli_hint(
                    t"{origin}: {load.rejected_count:,} rejected.", t"`linkr export` lists them in rejected.csv."
                )
            )
    return [*notes, *collect_config_warnings(version.resolved_config), *version.fitted.model.summary.notes]


def list_batches_with_rejections(store: Store, version: Version) -> list[Batch]:
    """List the batches of `version` that have rejected rows, newest first."""
    batch_ids = version.manifest.batch_ids
    batches = reversed(store.batches.list_batches(*version.manifest.loads))
    return [batch for batch in batches if batch.id in batch_ids and batch.load and batch.load.rejected_count]


def _list_recent_batches(inputs: RunInputs, previous: Version | None) -> list[Batch]:
    """List each source's newest batch, and any other batch that the `previous` version did not include."""
    return [
        batch
        for source, batches in inputs.batches.items()
        for batch in batches
        if batch is batches[-1] or (previous and batch.id not in previous.manifest.loads.get(source, {}).values())
    ]


def _describe_withheld_deletions(batch: Batch) -> Message:
    return add_cli_hint(
        t"its deletions are held: {batch.loaded.deletion_hold_reason}.", t"`linkr release {batch.id}` carries them out."
    )
