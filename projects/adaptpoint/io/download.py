import hashlib
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from ..errors import InputError, require
from ..progress import tracked
from .archives import check_space

_PATIENCE_SECONDS = 30
_BLOCK = 2**20


def download(url: str, path: Path) -> str:
    """Save what `url` serves as `path`, with a progress bar, and return its MD5 digest."""
    digest = hashlib.md5(usedforsecurity=False)
    try:
        with urlopen(url, timeout=_PATIENCE_SECONDS) as response, path.open("wb") as file:
            require(
                response.headers.get_content_type() != "text/html",
                f"{url}: is a web page, not an archive",
            )
            size = int(response.headers.get("Content-Length", 0))
            check_space(path.parent, size)
            blocks = iter(lambda: response.read(_BLOCK), b"")
            for block in tracked(blocks, "Downloading", -(-size // _BLOCK)):
                file.write(block)
                digest.update(block)
            require(file.tell() >= size, f"{url}: ended after {file.tell():,} of {size:,} bytes")
    except InputError:
        raise
    except (OSError, HTTPException, ValueError) as error:
        raise InputError(f"{url}: cannot be downloaded ({error})") from error
    return digest.hexdigest()
