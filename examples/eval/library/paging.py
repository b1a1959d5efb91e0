"""Splitting search results into pages."""

PAGE_SIZE = 10


def page_count(results: int) -> int:
    return results // PAGE_SIZE
