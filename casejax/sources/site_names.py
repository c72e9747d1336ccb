"""From a site's name and a dump's date to the names that its archives have on the server."""

import datetime
import re

from casejax.errors import InputError

_SITE = re.compile(r"(?:https?://)?([a-z0-9][a-z0-9-]*(?:\.[a-z0-9-]+)*)(?<!\.7z)(?<!\.xml)/?", re.IGNORECASE)
_OWN_DOMAINS = {
    **dict.fromkeys(("stackoverflow", "serverfault", "superuser", "askubuntu", "stackapps"), "com"),
    "mathoverflow": "net",
}
# A site that was renamed keeps its first name in the dumps.
_FIRST_NAMES = {
    "alcohol": "beer",
    "communitybuilding": "moderators",
    "mattermodeling": "materials",
    "medicalsciences": "health",
    "psychology": "cogsci",
    "video": "avp",
    "writing": "writers",
}


def is_site_name(name: str) -> bool:
    return bool(_SITE.fullmatch(name))


def _domains(site: str) -> list[str]:
    name = _SITE.sub(r"\1", site).lower().removesuffix(".com").removesuffix(".net").removesuffix(".stackexchange")
    words = name.split(".")
    meta = ["meta"] if "meta" in words else []
    words = [word for word in words if word != "meta"]
    if words and words[-1] in _OWN_DOMAINS:
        return [".".join([*words[:-1], *meta, words[-1], _OWN_DOMAINS[words[-1]]])]
    spellings = [_FIRST_NAMES.get(word, word) for word in words], words
    return list(dict.fromkeys(".".join([*spelling, *meta, "stackexchange.com"]) for spelling in spellings))


def archive_names(site: str) -> list[list[str]]:
    """The sets of archives that the site may come as, the likeliest first."""
    domains = _domains(site)
    layouts = [[f"{domain}.7z"] for domain in domains]
    if domains == ["stackoverflow.com"]:
        layouts.insert(0, [f"stackoverflow.com-{table}.7z" for table in ("Posts", "Comments", "Tags")])
    return layouts


def dump_folders(base_url: str, date: str | None) -> list[str]:
    """Where the archives may be. A later dump is an item of its own, and some have a folder of the same name inside."""
    if date is None:
        return [base_url]
    try:
        item = f"{base_url}_{datetime.date.fromisoformat(date):%Y%m%d}"
    except ValueError:
        raise InputError(f"data.site_date is {date!r}: write the dump's date as 2025-06-30") from None
    return [item, f"{item}/{item.rpartition('/')[2]}"]
