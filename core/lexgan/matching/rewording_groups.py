"""Incremental clustering of posts that say the same thing in nearly the same words."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from lexgan.matching.denial import compute_stance_key
from lexgan.matching.lexicon import load_lexicon

MIN_SIMILARITY = 0.35
# With a lower score, a few words can decide the review, so such a text is grouped only with near-copies.
MIN_CONFIDENT_SCORE = 0.98
MIN_NEAR_COPY_SIMILARITY = 0.7
MIN_TERM_COUNT = 4
MAX_TEXT_LENGTH = 1000  # A moderator can't compare longer texts at a glance.
MAX_GROUP_SIZE = 50
# A text is compared with the newest groups whose leader has one of the text's rarest terms.
QUERY_TERM_COUNT = 6
MAX_GROUPS_PER_TERM = 24
MAX_REMEMBERED_TEXTS = 20_000

type _GetIdf = Callable[[int], float]


class ScoredText(NamedTuple):
    """A text, and the score for which it awaits review."""

    text: str
    score: float


class _Member(NamedTuple):
    terms: frozenset[int]
    total_idf: float
    min_similarity: float
    stance_key: int

    def compute_similarity(self, other: _Member, get_idf: _GetIdf) -> float:
        """Return the IDF-weighted Jaccard index of the terms, or 0 if the texts can't share a group."""
        if self.stance_key != other.stance_key:
            return 0.0
        shared_idf = sum(map(get_idf, self.terms & other.terms))
        similarity = shared_idf / (self.total_idf + other.total_idf - shared_idf)
        return similarity if similarity >= max(self.min_similarity, other.min_similarity) else 0.0


class RewordingGrouper:
    """Complete-linkage clustering: a text joins a group only if it resembles every member.

    A group has the id of its leader, which is its first text. No member denies another. The grouper keeps
    no text, so that a deletion need not reach it.
    """

    def __init__(self) -> None:
        self._members_by_group: OrderedDict[int, list[_Member]] = OrderedDict()  # Least recently grown first.
        self._member_count = 0
        self._group_ids_by_term: defaultdict[int, list[int]] = defaultdict(list)

    def assign_groups(self, texts_by_id: Mapping[int, ScoredText]) -> dict[int, int]:
        """Return the id of each text's group, which is its own id if it starts one."""
        lexicon = load_lexicon()
        rows = lexicon.encode(
            [text if len(text) <= MAX_TEXT_LENGTH else "" for text, _ in texts_by_id.values()]
        )
        all_terms = rows.values.tolist()
        idf_values = lexicon.idf.take(rows.values, mode="clip").tolist()  # The last row is an unknown stem's.
        get_idf = dict(zip(all_terms, idf_values, strict=True)).__getitem__
        group_ids = {text_id: text_id for text_id in texts_by_id}
        for text_id, start, length in zip(
            texts_by_id, rows.starts.tolist(), rows.lengths.tolist(), strict=True
        ):
            terms = frozenset(all_terms[start : start + length])
            if len(terms) >= MIN_TERM_COUNT:
                text, score = texts_by_id[text_id]
                min_similarity = MIN_SIMILARITY if score >= MIN_CONFIDENT_SCORE else MIN_NEAR_COPY_SIMILARITY
                member = _Member(terms, sum(map(get_idf, terms)), min_similarity, compute_stance_key(text))
                group_id = self._find_group(member, get_idf)
                group_ids[text_id] = text_id if group_id is None else group_id
                self._add_member(group_ids[text_id], member)
        return group_ids

    def _find_group(self, member: _Member, get_idf: _GetIdf) -> int | None:
        """Return the id of the group whose least similar member is the most similar to `member`, if any."""
        candidate_ids = {
            group_id
            for term in sorted(member.terms, key=get_idf)[-QUERY_TERM_COUNT:]
            for group_id in self._group_ids_by_term.get(term, ())
        }
        best_group_id, best_similarity = None, 0.0
        for group_id in candidate_ids:
            members = self._members_by_group[group_id]
            if len(members) < MAX_GROUP_SIZE and member.compute_similarity(members[0], get_idf):
                similarity = min(member.compute_similarity(other, get_idf) for other in members)
                if similarity > best_similarity:
                    best_group_id, best_similarity = group_id, similarity
        return best_group_id

    def _add_member(self, group_id: int, member: _Member) -> None:
        if group_id not in self._members_by_group:
            for term in member.terms:
                group_ids = self._group_ids_by_term[term]
                group_ids.append(group_id)
                del group_ids[:-MAX_GROUPS_PER_TERM]
        self._members_by_group.setdefault(group_id, []).append(member)
        self._members_by_group.move_to_end(group_id)
        self._member_count += 1
        if self._member_count > MAX_REMEMBERED_TEXTS:
            self._remove_oldest_group()

    def _remove_oldest_group(self) -> None:
        group_id, members = self._members_by_group.popitem(last=False)
        self._member_count -= len(members)
        for term in members[0].terms:
            group_ids = self._group_ids_by_term[term]
            if group_id in group_ids:
                group_ids.remove(group_id)
            if not group_ids:
                del self._group_ids_by_term[term]
