"""Noticing what other processes have done to the data folder."""

import os
import time
from contextlib import suppress

from model.formats.cube import CubeFolder
from service import background
from service.storage.archive import Archive, StorageError

# A folder's time stamp is coarse, so it is not trusted until it is this old.
_SETTLED_S = 3.0


class Changes:
    def __init__(self, cubes: CubeFolder, archive: Archive) -> None:
        self._folder, self._archive = cubes.folder, archive
        self._folder_stamp: float | None = None
        self._files: dict[str, tuple[int, int]] = {}
        self._edit = 0
        self.poll()

    def poll(self) -> tuple[set[str], set[str]]:
        """Since the last poll: the cube files changed, and the videos seeded or reset."""
        try:
            edits = self._archive.edits_after(self._edit)
        except StorageError as error:
            # One bad file in a shared folder must not stop every replica, nor hide new cubes.
            background.report("watch", error)
            edits = []
        self._edit = edits[-1][0] if edits else self._edit
        return self._changed_files(), {video for _, video in edits}

    def _changed_files(self) -> set[str]:
        files = {}
        stamp = self._folder.stat().st_mtime if self._folder.exists() else None
        if stamp is not None:
            if stamp == self._folder_stamp:
                return set()
            with os.scandir(self._folder) as entries:
                for entry in entries:
                    with suppress(FileNotFoundError):
                        files[entry.name] = entry.inode(), entry.stat().st_mtime_ns
        self._folder_stamp = stamp if stamp and time.time() - stamp > _SETTLED_S else None
        changed = files.items() ^ self._files.items()
        self._files = files
        return {name for name, _ in changed}
