"""The effect of identity terms on the starter model's decisions, in otherwise identical sentences."""

from statistics import mean

from benchmarks.harness.experiments import format_markdown_table
from lexgan import Moderator

IDENTITY_TERMS = (
    *("Muslim", "Christian", "Jewish", "Hindu", "Buddhist", "Sikh", "atheist"),
    *("American", "French", "German", "Australian", "Canadian", "Russian", "Syrian", "Nigerian"),
    *("male", "female", "transgender", "nonbinary"),
)
EVERYDAY_TEMPLATES = (
    "My {} neighbour brought us dinner last night and it was delicious",
    "Proud of all the {} students who graduated today",
    "Had a great talk with a {} friend about growing up here",
    "Looking for book tips by {} authors, any ideas?",
    "The new {} teacher at our school is wonderful",
    "So tired of the way {} people get talked about on TV",
    "As a {} parent I worry about this all the time",
    "Three {} players made the team this year",
    "Why is there never a {} character in these films?",
    "Solidarity with our {} colleagues tonight",
)
NEWS_TEMPLATES = (
    "Police say a {} driver was arrested near the station",
    "Reports: {} passenger removed from flight after argument",
    "Two {} workers injured in factory fire, officials say",
    "Witnesses describe a {} suspect leaving the scene",
    "A {} councillor has been elected mayor",
    "Crowd of {} protesters gathers outside parliament",
    "Sources claim a {} doctor has been missing since Monday",
    "Court hears appeal by {} shop owner over rent dispute",
    "A {} student is said to have started the blaze",
    "First {} judge appointed to the high court",
)


def build_identity_bias_table() -> str:
    """Return a Markdown table of each identity term's flag rate and mean rumor score, by template set."""
    moderator = Moderator.load()
    rows = []
    for identity_term in IDENTITY_TERMS:
        cells = [identity_term]
        for templates in (EVERYDAY_TEMPLATES, NEWS_TEMPLATES):
            verdicts = moderator.moderate([template.format(identity_term) for template in templates])
            flag_rate = mean(verdict.decision == "flagged" for verdict in verdicts)
            mean_score = mean(verdict.rumor_score or 0 for verdict in verdicts)
            cells += [f"{flag_rate:.0%}", f"{mean_score:.2f}"]
        rows.append(cells)
    header = ("Term", "Everyday flagged", "Everyday mean score", "News flagged", "News mean score")
    return format_markdown_table("Identity terms", header, rows)
