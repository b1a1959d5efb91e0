"""Finding books."""


def matching(titles: list[str], word: str) -> list[str]:
    return [title for title in titles if word in title]
