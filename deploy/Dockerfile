# From the root of the repository: docker build -f deploy/Dockerfile -t tejime .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=unreleased
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/tejime ./cmd/tejime \
 && mkdir /out/data && mkdir -m 1777 /out/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/tejime /tejime
COPY --from=build --chown=65532:65532 /out/data /data
COPY --from=build --chown=65532:65532 /out/tmp /tmp
USER 65532:65532
ENV TEJIME_LISTEN=0.0.0.0:7480 TEJIME_DATA=/data
VOLUME /data
EXPOSE 7480/tcp 7480/udp
ENTRYPOINT ["/tejime"]
CMD ["serve"]
