"""convert_compose.py FILE: prints the agent-env values that Inspect makes of a Compose file."""

import importlib.metadata
import runpy
import sys
from pathlib import Path

import yaml

# Importing the package would need all of Inspect, so only the converter's own file is loaded.
package = importlib.metadata.distribution("inspect-k8s-sandbox")
converter = runpy.run_path(str(package.locate_file("k8s_sandbox/compose/_converter.py")))
print(yaml.dump(converter["convert_compose_to_helm_values"](Path(sys.argv[1])), sort_keys=False))
