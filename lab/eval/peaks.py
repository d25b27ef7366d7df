"""peaks.py RESULT: holds an observation of task.py to the peaks that its samples must have."""

import json
import sys
from pathlib import Path

MIB = 1 << 20
BLOCK = 4096
PEAKS = [
    (200 * MIB, "/tmp"),
    (150 * MIB, "/var/tmp"),
    (100 * MIB, "/tmp"),
    (20_000 * BLOCK, "/root/small"),
    (50 * MIB, "/opt"),
]

result = json.loads(Path(sys.argv[1]).read_text())
[workload] = result["pods"]
assert workload["name"] == "default", workload["name"]
assert workload["observed"]["ended_pods"] == 10, workload["observed"]
assert not result["warnings"], result["warnings"]
for sample, (peak, directory) in zip(workload["observed"]["largest"], PEAKS, strict=True):
    print(f"{sample['project']}: {sample['peak_bytes']:,} bytes, of {peak:,} written")
    assert abs(sample["peak_bytes"] - peak) <= max(peak / 100, 128 << 10), sample
    assert sample["directories"][0]["path"] == directory, sample
