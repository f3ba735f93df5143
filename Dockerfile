FROM python:3.12-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/egm && /opt/egm/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.12-slim
# For Chinese, Japanese and Korean labels in pictures.
RUN apt-get update && apt-get install -y --no-install-recommends fonts-wqy-microhei \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/egm /opt/egm
RUN useradd --create-home --uid 10001 egm
USER 10001
ENV PATH=/opt/egm/bin:$PATH PYTHONUNBUFFERED=1 MPLCONFIGDIR=/tmp/matplotlib
EXPOSE 8000
ENTRYPOINT ["egm"]
CMD ["--help"]
