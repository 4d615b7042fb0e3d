"""Where each page is. Links are relative, so the pages work under any path and from a disk."""

from dataclasses import dataclass


def ranking_folder(benchmark: str, verified_only: bool = False) -> str:
    return f"benchmarks/{benchmark}/{'verified/' if verified_only else ''}"


def entry_folder(entry_id: int) -> str:
    return f"entries/{entry_id}/"


def comparison_folder(first: int, second: int) -> str:
    return f"compare/{first}-{second}/"


@dataclass(frozen=True)
class Links:
    """The links from the page in the folder `here`."""

    here: str
    static: bool

    def file(self, path: str) -> str:
        return "../" * self.here.count("/") + path

    def page(self, folder: str = "") -> str:
        # On a disk, no server turns a folder into its index.
        return self.file(folder + ("index.html" if self.static else "")) or "./"

    def ranking(self, benchmark: str, verified_only: bool = False) -> str:
        return self.page(ranking_folder(benchmark, verified_only))

    def entry(self, entry_id: int) -> str:
        return self.page(entry_folder(entry_id))

    def comparison(self, first: int, second: int) -> str:
        return self.page(comparison_folder(first, second))
