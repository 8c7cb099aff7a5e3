"""Says how many rows of each shipped file were tuned with other templates than today's."""

from collections import Counter

from clgen import kernels, rendering
from tuning_db import Winner, shipped_results
from tuning_db.text_format import read_entries


def main() -> None:
    current = {
        (name, rendering.template_hash(kind.template_folders))
        for name in kernels.FAMILY_NAMES
        for kind in kernels.family(name).problem_types
    }
    for path in sorted(shipped_results.FOLDER.glob("*.jsonl")):
        keys = [entry.problem for entry in read_entries(path) if isinstance(entry, Winner)]
        stale = Counter(key.family for key in keys if (key.family, key.template_hash) not in current)
        families = ", ".join(f"{count} {name}" for name, count in stale.most_common())
        print(f"{path.name}: {stale.total()} of {len(keys)} rows are stale{families and f' ({families})'}")


if __name__ == "__main__":
    main()
