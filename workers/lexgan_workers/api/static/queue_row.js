// One row of the queue: a story, its rewordings, and their states on the server.

const ACTIONS_BY_LABEL = { rumor: "Confirmed", "non-rumor": "Dismissed" };

export const describeLabel = (label) => ACTIONS_BY_LABEL[label];

// The keys of the rows whose review is being saved. They outlive a refresh, which replaces the rows.
export const savingKeys = new Set();

export class QueueRow {
  isChecked = false;
  note = "";

  // The argument is a row of POST /v1/queue.
  constructor({ verdict, posts: postCount, rewordings = [], match = null }) {
    this.key = verdict.story;
    this.searchMatch = match;
    this.rewordings = rewordings.map(({ story, id, text, posts }) => {
      return { key: story, verdict: { id, text }, posts, state: "pending", isExcluded: false };
    });
    this.story = { key: this.key, verdict, posts: postCount - sumPostCounts(this.rewordings), state: "pending" };
  }

  // Copy what the user has entered from `previousRow`, which has the same key.
  copyInputFrom(previousRow) {
    Object.assign(this, { isChecked: previousRow.isChecked, note: previousRow.note });
    for (const story of this.rewordings) {
      story.isExcluded = previousRow.rewordings.some(({ key, isExcluded }) => key === story.key && isExcluded);
    }
  }

  get isSaving() {
    return savingKeys.has(this.key);
  }

  get stories() {
    return [this.story, ...this.rewordings];
  }

  // The rewordings that a review of this row could include.
  get openRewordings() {
    return this.rewordings.filter((story) => !isClosed(story));
  }

  // The keys of the stories that a review of this row includes.
  get includedKeys() {
    return [this.story, ...this.openRewordings.filter((story) => !story.isExcluded)].map((story) => story.key);
  }

  get postCount() {
    return sumPostCounts(this.stories.filter((story) => story.state !== "gone"));
  }

  get isClosed() {
    return isClosed(this.story);
  }

  // Whether the story has no post left. It may still have a review.
  get isGone() {
    return this.story.state === "gone" || this.story.posts === 0;
  }

  // Whether the row awaits a review, and no colleague has it open.
  get isAvailable() {
    return this.story.state === "pending" && !this.isSaving;
  }

  describeState() {
    const { state, label, by } = this.story;
    if (this.isSaving) return "Saving…";
    if (state === "reviewed") return `${describeLabel(label) ?? "Reviewed"} by ${by}`;
    if (state === "leased") return `Open by ${by}`;
    return this.isGone ? "Removed" : null;
  }
}

const isClosed = (story) => ["reviewed", "gone"].includes(story.state);
const sumPostCounts = (stories) => stories.reduce((sum, story) => sum + story.posts, 0);
