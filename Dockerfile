FROM python:3.14-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/armlane \
    && /opt/armlane/bin/pip install --no-cache-dir -c constraints.txt .

FROM python:3.14-slim
RUN useradd --uid 10001 --no-create-home armlane \
    && install -d -o armlane -m 0700 /data
COPY --from=build /opt/armlane /opt/armlane
ENV PATH=/opt/armlane/bin:$PATH ARMLANE_DATA_DIR=/data ARMLANE_HOST=0.0.0.0 \
    ARMLANE_LOG_FORMAT=json NUMBA_CACHE_DIR=/data/compiled
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["armlane"]
CMD ["api"]
