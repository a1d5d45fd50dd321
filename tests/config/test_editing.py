"""Editing YAML preserves everything outside the edited settings."""

import copy
import random

import pytest

from linkr_dagster.config.files.editing import apply_edits, is_editable, merge_edits, parse_values

TEXT = """\
# Ours.
sources: [crm, billing]  # both

# Strictest first.
rules:
  - name: 'mail'  # the best
    fields:
      - field: email
  # For those without one.
  - name: names
    threshold: 0.90
    fields:
      - {field: given, weight: 40}
      # Weighs more.
      - field: family
        domain: [text]
# Never merged.
protected:
  # By source.
  sources: [billing]
# Off for now.
active: false
# The end.
"""


def edit_text(mutate):
    values = parse_values(TEXT)
    mutate(values)
    text = apply_edits(TEXT, values)
    assert parse_values(text) == values, text
    return text


def test_scalar_edit_changes_one_line():
    assert edit_text(lambda values: values["rules"][1]["fields"][0].update(weight=50)) == TEXT.replace("40", "50")
    assert edit_text(lambda values: values.update(active=True)) == TEXT.replace("false", "true")


def test_comments_remain_attached_to_their_settings():
    assert "# Off for now.\nactive" in edit_text(lambda values: values.pop("protected"))
    appended_text = edit_text(lambda values: values["rules"].append({"name": "new"}))
    assert "  - name: new\n# Never merged.\nprotected" in appended_text
    prepended_text = edit_text(lambda values: values["rules"].insert(0, {"name": "new"}))
    assert "  - name: 'mail'  # the best\n" in prepended_text
    assert "  # For those without one.\n  - name: names" in prepended_text


def test_comments_survive_in_a_file_without_settings():
    assert apply_edits("# Mine.\n", {"key": ["id"]}) == "# Mine.\nkey: [id]\n"
    assert apply_edits("# Mine.\nkey: id\n", {}) == "# Mine.\n"


@pytest.mark.parametrize("seed", range(60))
def test_random_edits_round_trip_and_preserve_outer_comments(seed):
    rng = random.Random(seed)
    replacements = ["no", "1.0", "a: b", "#x", "", "two\nlines", 3, True, [], {}, ["a"], {"k": ["v"]}, [{"k": 1}]]

    def mutate(node):
        key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
        new_value, random_fraction = copy.deepcopy(rng.choice(replacements)), rng.random()
        if isinstance(node[key], dict | list) and node[key] and random_fraction < 0.6:
            mutate(node[key])
        elif random_fraction < 0.7:
            node[key] = new_value
        elif random_fraction < 0.8:
            del node[key]
        elif isinstance(node, dict):
            node[f"new{random_fraction:.2}"] = new_value
        else:
            node.append(new_value)
            rng.shuffle(node)

    text = edit_text(lambda values: [mutate(values) for _ in range(3)])
    assert text.startswith("# Ours.\n")
    assert text.endswith("# The end.\n")


def test_concurrent_edits_merge_with_local_precedence():
    base = {"a": 1, "b": {"c": 1, "d": 1}, "gone": 1}
    local, remote = {"a": 2, "b": {"c": 2, "d": 1}, "gone": 1}, {"a": 3, "b": {"c": 1, "d": 3}, "new": 1}
    assert merge_edits(base, local, remote) == {"a": 2, "b": {"c": 2, "d": 3}, "new": 1}


@pytest.mark.parametrize("text", ["a: [", "- a", "a: &x [1]\nb: *x", "a: 2024-13-45", "a: !odd b"])
def test_invalid_or_aliased_yaml_is_not_editable(text):
    assert not is_editable(text)
