"""One stream and one HTTP API serve every test. Each test posts as its own author, and searches for it."""

import json
import random
import shutil
import statistics
import uuid
from itertools import count
from urllib.parse import urlencode

import pytest
from pydantic import SecretStr

from benchmarks.harness.browser import ReviewPage
from benchmarks.harness.services import wait_until
from benchmarks.harness.topic_client import TopicClient
from lexgan import Moderator
from lexgan.model.artifact import STARTER_DIRECTORY
from lexgan.text.story_key import compute_story_key

WORDS_PER_TEXT = 10


class TextGenerator:
    """Generates unrelated texts, and a model that flags about half of them whatever its weights are."""

    def __init__(self, moderator, sample_texts, model_directory):
        self._rng = random.Random(0)
        words = {word.lower() for text in sample_texts for word in text.split()}
        self._words = sorted(word for word in words if word.isalpha() and len(word) > 4)
        scores = moderator.score([self.create_phrase() for _ in range(200)])
        thresholds = {"rumor": statistics.median(score.rumor for score in scores), "anomaly": 1.0}
        shutil.copytree(STARTER_DIRECTORY, model_directory, dirs_exist_ok=True)
        (model_directory / "thresholds.json").write_text(json.dumps(thresholds))
        self.model_directory = model_directory
        self.moderator = Moderator.load(model_directory)

    def create_phrase(self, word_count=WORDS_PER_TEXT):
        return " ".join(self._rng.sample(self._words, word_count))

    def create_text(self, prefix="", decision="flagged", word_count=WORDS_PER_TEXT):
        """Return `prefix` followed by `word_count` random words for which the model makes `decision`."""

        def generate_match():
            candidates = [f"{prefix} {self.create_phrase(word_count)}".strip() for _ in range(30)]
            verdicts = self.moderator.moderate(candidates)
            return next((verdict.text for verdict in verdicts if verdict.decision == decision), None)

        return wait_until(generate_match, f"a {decision} text", timeout_seconds=10)


class Stack:
    """The running product, as one test sees it: `author` wrote all of that test's posts."""

    def __init__(self, settings, topic_client, send_request, text_generator):
        self.settings = settings
        self.topic_client = topic_client
        self.send_request = send_request
        self.moderator = text_generator.moderator
        self.create_text = text_generator.create_text
        self.create_phrase = text_generator.create_phrase
        self.base_url = f"http://127.0.0.1:{send_request.args[0]}/"
        self.author = f"author{uuid.uuid4().hex[:8]}"
        self._post_numbers = count()

    def create_post(self, text=None, **fields):
        post_id = f"{uuid.uuid4().hex[:8]}n{next(self._post_numbers)}"
        return {"id": post_id, "text": text or self.create_text(), "author": self.author} | fields

    def write_posts(self, posts):
        """Write `posts` to one partition, so that they stay in order."""
        self.topic_client.write_records([json.dumps(post).encode() for post in posts], partition=0)

    def publish_posts(self, posts):
        """Write `posts`, wait until each is in the queue, and return them."""
        self.write_posts(posts)
        ids_by_text = {}
        for post in posts:
            ids_by_text.setdefault(post["text"], set()).add(post["id"])
        for text, post_ids in ids_by_text.items():
            wait_until(lambda text=text, ids=post_ids: ids <= {*self.get_post_ids(text)}, "the posts", 30)
        return posts

    def publish_stories(self, story_count):
        """Publish `story_count` unrelated posts, and return them in the order of the queue."""
        posts = self.publish_posts([self.create_post() for _ in range(story_count)])
        posts_by_id = {post["id"]: post for post in posts}
        # Another seat's lease would hide the top row.
        _, response = self.send_request("/v1/queue", {"search": self.author})
        self.send_request("/v1/queue/sync", {"story": None, "stories": []})
        return [posts_by_id[row["verdict"]["id"]] for row in response["hand"]["rows"]]

    def get_post_ids(self, text):
        """Return the ids of the story's posts, in the order in which the queue received them."""
        _, story = self.send_request(f"/v1/stories/{compute_story_key(text)}?limit=200")
        return [post["id"] for post in story.get("posts", [])]

    def delete_posts(self, *posts):
        notices = [json.dumps({"id": post["id"]}).encode() for post in posts]
        self.topic_client.write_records(notices, topic=self.settings.deleted_topic)

    def list_reviews(self, post):
        """Return the history of the story of `post`, oldest first."""
        _, response = self.send_request(f"/v1/reviews?story={compute_story_key(post['text'])}")
        return response["reviews"][::-1]

    def list_actions(self, post):
        return [(review["action"], review["reviewer"]) for review in self.list_reviews(post)]

    def submit_review(self, post, label, reviewer, **fields):
        body = {"id": post["id"], "text": post["text"], "label": label} | fields
        assert self.send_request("/v1/feedback", body, f"{reviewer}-token")[0] == 200


@pytest.fixture(scope="package")
def shared_components(services, moderator, texts, tmp_path_factory, run_stream, run_api):
    text_generator = TextGenerator(moderator, texts, tmp_path_factory.mktemp("model"))
    settings = services.create_settings(
        model=text_generator.model_directory,
        review_tokens={name: SecretStr(f"{name}-token") for name in ("ann", "bo")},
        score_tokens={"bot": SecretStr("bot-token")},
        copy_fields=("lang",),
        audit_sample_rate=1.0,
    )
    with run_stream(settings) as processor, run_api(settings, processor) as send_request:
        wait_until(lambda: send_request("/v1/queue", {})[0] == 200, "the queue to be rebuilt")
        yield settings, TopicClient(settings), send_request, text_generator


@pytest.fixture
def stack(shared_components):
    return Stack(*shared_components)


@pytest.fixture
def open_review_page(stack, open_page):
    """Return a function that opens the page as `reviewer`, by default searching for the test's author."""

    def open_as_reviewer(reviewer="ann", parameters=None, **page_options):
        fragment = urlencode({"token": f"{reviewer}-token", "search": stack.author} | (parameters or {}))
        return ReviewPage(open_page(f"{stack.base_url}#{fragment}", **page_options))

    return open_as_reviewer
