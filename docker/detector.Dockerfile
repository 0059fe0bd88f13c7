# The detector alone: no torch, no Flower, no XGBoost.
FROM python:3.11-slim

COPY docker/detector-requirements.txt /tmp/
RUN pip install --no-cache-dir --requirement /tmp/detector-requirements.txt
COPY . /tmp/fedids
RUN pip install --no-cache-dir --no-deps /tmp/fedids && rm -r /tmp/fedids

RUN useradd --create-home --uid 10001 fedids && install -d -o fedids /srv/fedids
USER fedids
WORKDIR /srv/fedids

HEALTHCHECK --interval=30s --timeout=15s --start-period=600s CMD ["fedids", "status", "/srv/fedids/state", "--check"]
CMD ["fedids", "detect", "--help"]
