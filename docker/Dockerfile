FROM python:3.11-slim

# LightGBM needs OpenMP.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -r /var/lib/apt/lists

# uv knows where PyTorch keeps its build without CUDA, which is several GB smaller.
RUN pip install --no-cache-dir uv && uv pip install --system --no-cache --torch-backend cpu torch==2.13.0
COPY . /tmp/fedids
RUN pip install --no-cache-dir /tmp/fedids && rm -r /tmp/fedids

RUN useradd --create-home --uid 10001 fedids && install -d -o fedids /srv/fedids /srv/exchange
USER fedids
WORKDIR /srv/fedids

# /srv/fedids/own is the folder of a coordinator or of a site.
HEALTHCHECK --interval=15s --timeout=15s --start-period=180s CMD ["fedids", "status", "/srv/fedids/own", "--check"]
CMD ["fedids", "--help"]
