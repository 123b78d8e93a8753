"""Every figure in docs/benchmarks.md: `python -m benchmarks [PART ...]`, on an idle machine."""

import subprocess
import sys

PARTS = {
    "training": ("training", "show_models"),
    "training-after-edit": ("training", "show_edited_steps"),
    "commands": ("training", "show_commands"),
    "suite": ("suite", "main"),
    "compilers": ("compilers", "main"),
    "plugin": ("plugin", "main"),
    "cache": ("cache", "main"),
    "paper": ("paper", "main"),
    "writeup": ("writeup", "main"),
    "cluster": ("cluster", "main"),
    "seeds": ("verdicts", "seeds"),
    "arms": ("comparisons", "arms"),
    "tasks": ("comparisons", "tasks"),
    "runs": ("comparisons", "speed"),
    "calibration": ("verdicts", "calibration"),
    "gate": ("gate", "main"),
    "edits": ("edits", "main"),
    "suite-after-edit": ("edits", "suite_after_edit"),
    "stress": ("stress", "main"),
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - PARTS.keys():
        sys.exit(f"no benchmark {', '.join(sorted(unknown))}: choose from {', '.join(PARTS)}")
    for part in sys.argv[1:] or PARTS:
        print(f"\n## {part}\n", flush=True)
        module, function = PARTS[part]
        # A process each, since a child's peak memory counts that of its parent.
        program = f"from benchmarks.{module} import {function}; {function}()"
        subprocess.run([sys.executable, "-c", program], check=True)
