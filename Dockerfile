FROM python:3.11-slim AS build

# Which build of torch: cpu, or a CUDA one such as cu130.
ARG TORCH=cpu
ENV PATH=/opt/densor/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /src
COPY constraints.txt ./
RUN python -m venv /opt/densor \
 && pip install --constraint constraints.txt --extra-index-url https://download.pytorch.org/whl/$TORCH torch
COPY pyproject.toml README.md ./
COPY app app
RUN pip install --constraint constraints.txt .


FROM python:3.11-slim

RUN useradd --uid 10001 --create-home densor && install -d -o densor -g densor /models /cache
COPY --from=build /opt/densor /opt/densor
ENV PATH=/opt/densor/bin:$PATH DENSOR_REGISTRY=/models DENSOR_CACHE_DIR=/cache
USER 10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=5m --start-interval=1s \
  CMD ["python", "-c", "import os, urllib.request; urllib.request.urlopen('http://127.0.0.1:%s/readyz' % os.getenv('DENSOR_PORT', 8000))"]
ENTRYPOINT ["densor"]
CMD ["serve", "--host", "0.0.0.0"]
