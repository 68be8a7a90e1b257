"""Makes the secrets of a compose deployment, once. Each reader has a folder, which is a volume of its own."""

import secrets
import sys
from pathlib import Path


def keep(path: Path, text: str, mode: int = 0o644) -> str:
    """What the file holds, which is `text` if it is new. Other images read it as their own users."""
    if not path.exists():
        unfinished = path.with_suffix(".new")
        unfinished.write_text(f"{text}\n")
        unfinished.chmod(mode)
        unfinished.replace(path)
    return path.read_text().strip()


def main(root: Path) -> None:
    for name in ("workers/rubricstream_redaction_key", "workers/rubricstream_token", "grafana/password"):
        keep(root / name, secrets.token_hex(32))
    token = keep(root / "prometheus/metrics_token", secrets.token_hex(32))
    keep(root / "workers/rubricstream_metrics_token", token)
    password = keep(root / "postgres/password", secrets.token_hex(32))
    # libpq ignores a password file that others can read.
    keep(root / "workers/pgpass", f"*:*:*:rubricstream:{password}", 0o600)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
