PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
export ORT_DISABLE_TELEMETRY := 1

.PHONY: install demo test test-deploy lint docs constraints starter

install: .venv/installed

# The demo doesn't import torch, whose CUDA libraries take several gigabytes.
.venv/installed-demo: EXTRAS := local
.venv/installed: EXTRAS := train,local,dev,aws,reranker
.venv/installed .venv/installed-demo: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[$(EXTRAS)]'
	# The first verdict fills Numba's cache.
	echo 'Police say hostages have escaped #SydneySiege' | $(BIN)/lexgan scan - --model core/lexgan/model/starter > /dev/null
	touch $@

demo: .venv/installed-demo
	$(BIN)/lexgan demo

# Idle OpenMP threads spin, which would take the other test process's core.
test: export OMP_NUM_THREADS := 1
test: install
	$(BIN)/pytest --numprocesses 2 --dist loadgroup -m 'not deploy' $(PYTEST_FLAGS)

test-deploy: install
	$(BIN)/pytest -m deploy $(PYTEST_FLAGS)

docs: install
	$(BIN)/python docs/tabulate_settings.py
	$(BIN)/python docs/generate_commands.py

# Pins the newest releases that pyproject.toml allows. Run both kinds of test afterwards.
constraints: install
	$(BIN)/uv pip compile pyproject.toml --extra train --extra local --extra dev --extra aws --extra reranker --upgrade --quiet \
		--python-version $(PYTHON_VERSION) --no-header --no-annotate --output-file constraints.txt

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rebuilds the model that ships in the package. DATA is a directory of the data sets in docs/data.md.
# The model card is not replaced: update its version and results from `python -m benchmarks.starter`.
# GossipCop's celebrity headlines are left out, because they lower accuracy on other subjects.
starter: install
	mkdir -p runs
	gzip -dc $(DATA)/rumor_corpora.jsonl.gz | grep -v '"corpus": *"gossipcop"' > runs/starter-corpora.jsonl
	$(BIN)/lexgan train $(DATA)/pheme.jsonl runs/starter-corpora.jsonl --out runs/starter --seed 2 \
		--vectors minishlab/potion-base-8M --teacher sentence-transformers/all-MiniLM-L6-v2 \
		--everyday $(DATA)/everyday_tweets.jsonl.gz --news $(DATA)/news_posts.jsonl.gz \
		--unlabelled $(DATA)/pheme_replies.jsonl.gz --anomalies $(DATA)/anomalies.jsonl.gz
	rm runs/starter/card.md
	mv runs/starter/* core/lexgan/model/starter
	rmdir runs/starter
