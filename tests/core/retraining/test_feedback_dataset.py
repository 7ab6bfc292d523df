from lexgan.retraining.feedback_dataset import FeedbackDataset, LabelledStory


def test_reposts_become_one_example_with_the_last_review(news_texts):
    reposts = [f"RT @user{number}: {news_texts[0]}" for number in range(2000)]
    earlier_reviews = [LabelledStory(text, True, "ann") for text in reposts]
    last_review = LabelledStory(news_texts[0], False, "bo")
    feedback = FeedbackDataset.from_reviews([*earlier_reviews, last_review], reposts)
    assert feedback.train_examples + feedback.held_out_examples == [last_review]
    assert feedback.unlabelled_texts == []


def test_held_out_stories_stay_held_out_as_reviews_accumulate(correct_reviews, news_texts):
    earlier_feedback = FeedbackDataset.from_reviews(correct_reviews[:40], news_texts)
    later_feedback = FeedbackDataset.from_reviews(correct_reviews, news_texts)
    assert set() < set(earlier_feedback.held_out_examples) < set(later_feedback.held_out_examples)
