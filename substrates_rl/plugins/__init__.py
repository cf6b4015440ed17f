"""Users' own classes and files: how they are named, loaded, trusted and identified."""

from substrates_rl.plugins.importing import add_companions, loaded_files
from substrates_rl.plugins.loading import (
    build,
    import_reference,
    load_reference,
    observed_by,
    plugin_errors,
)
from substrates_rl.plugins.objects import as_reference, given_objects, reduced
from substrates_rl.plugins.references import (
    absolute_reference,
    canonical_name,
    is_reference,
    short_name,
    split_reference,
    substrate_label,
    substrate_reference,
)

__all__ = [
    "absolute_reference",
    "add_companions",
    "as_reference",
    "build",
    "canonical_name",
    "given_objects",
    "import_reference",
    "is_reference",
    "load_reference",
    "loaded_files",
    "observed_by",
    "plugin_errors",
    "reduced",
    "short_name",
    "split_reference",
    "substrate_label",
    "substrate_reference",
]
