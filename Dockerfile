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

# On a GPU, Inductor builds its fused kernels at run time, with a C compiler.
ARG TORCH=cpu
RUN if [ "$TORCH" != cpu ]; then \
      apt-get update && apt-get install --yes --no-install-recommends gcc g++ && rm -r /var/lib/apt/lists; \
    fi
RUN useradd --uid 10001 --create-home densor && install -d -o densor -g densor /models /cache /state
COPY --from=build /opt/densor /opt/densor
ENV PATH=/opt/densor/bin:$PATH DENSOR_REGISTRY=/models DENSOR_CACHE_DIR=/cache DENSOR_HISTORY_DIR=/state
# Built kernels are loaded from these. The home folder is read-only under Compose, and its /tmp runs no code.
ENV TORCHINDUCTOR_CACHE_DIR=/cache/inductor TRITON_CACHE_DIR=/cache/triton
USER 10001
EXPOSE 8000
# Unlike urllib, http.client takes no proxy from the environment.
HEALTHCHECK --interval=5s --timeout=5s --start-period=5m \
  CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.getenv('DENSOR_PORT') or 8000)); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["densor"]
CMD ["serve", "--host", "0.0.0.0"]
