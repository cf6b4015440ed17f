"""Users' own classes and files: how they are named, loaded, trusted and identified."""

from substrates_rl.plugins.importing import add_companions as add_companions
from substrates_rl.plugins.importing import loaded_files as loaded_files
from substrates_rl.plugins.loading import build as build
from substrates_rl.plugins.loading import import_reference as import_reference
from substrates_rl.plugins.loading import load_reference as load_reference
from substrates_rl.plugins.loading import observed_by as observed_by
from substrates_rl.plugins.loading import plugin_errors as plugin_errors
from substrates_rl.plugins.objects import as_reference as as_reference
from substrates_rl.plugins.objects import given_objects as given_objects
from substrates_rl.plugins.objects import reduced as reduced
from substrates_rl.plugins.references import absolute_reference as absolute_reference
from substrates_rl.plugins.references import canonical_name as canonical_name
from substrates_rl.plugins.references import is_reference as is_reference
from substrates_rl.plugins.references import short_name as short_name
from substrates_rl.plugins.references import split_reference as split_reference
from substrates_rl.plugins.references import substrate_label as substrate_label
from substrates_rl.plugins.references import substrate_reference as substrate_reference
