"""The names that a site's `[sharing]` table starts with, chosen from its data."""

from collections.abc import Mapping

from fedids.features.binning import value_hash
from fedids.parsing.private_text import has_ip_or_mac
from fedids.records import Records
from fedids_client.policy.sharing import Sharing, shareable_by_key
from fedids_client.privacy import suggestions
from fedids_client.privacy.standard_words import is_standard
from fedids_client.state.model_names import ModelNames, ValueHash


def first_approvals(records: Records, model: ModelNames) -> Sharing:
    """What `site init` lists. A site that has already trained gets only the attacks and values in its model."""
    labels = records.labels.distinct
    attacks = shareable_by_key(label.spelling for label in labels if label.is_attack)
    benign = shareable_by_key(label.spelling for label in labels if not label.is_attack)
    if model.classes:
        in_model = shareable_by_key(model.classes)
        attacks = {key: name for key, name in attacks.items() if key in in_model}

    # A historian's tags can hold addresses, and the names of columns leave unmasked.
    all_columns = records.inputs.columns.column_names
    columns = [name for name in all_columns if name in model.features or not has_ip_or_mac(name)]
    value_counts = suggestions.word_columns(records)
    if records.input_spec.kind == "flows":
        standard_words = [column for column in columns if column in suggestions.FLOW_CATEGORIES]
        columns = []  # Those of flows are the same at every site, and need no approval.
    else:
        standard_words = [name for name, counts in value_counts.items() if has_standard_words(records, name, counts)]

    values = {column: _first_values(records, column, counts, model) for column, counts in value_counts.items()}
    return Sharing(
        attacks=list(attacks.values()),
        benign=list(benign.values()),
        columns=columns,
        standard_words=standard_words,
        values={column: words for column, words in values.items() if words},
    )


def has_standard_words(records: Records, column: str, counts: Mapping[str, int]) -> bool:
    """Whether a category column holds public names of protocols, services or states. `counts` are rows by value."""
    return column not in records.text and any(map(is_standard, counts))


def _first_values(records: Records, column: str, counts: Mapping[str, int], model: ModelNames) -> list[str]:
    suggested = sorted(suggestions.suggested_values(records, column, counts))
    if not model.classes:
        return suggested
    return [word for word in suggested if ValueHash(column, value_hash(word)) in model.hashes]
