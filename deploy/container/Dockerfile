# From the repository's root: docker build -f deploy/container/Dockerfile -t ssm-gatewayd .
FROM --platform=$BUILDPLATFORM golang:1.26.8 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
# The web console's libraries come from npm. WEB=no builds without them.
ARG WEB=yes
ARG npm_config_registry
RUN CGO_ENABLED=0 go run -trimpath ./scripts/webassets -web=$WEB
ARG TARGETARCH
ARG VERSION
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/ssm-proxy/ssm-proxy/internal/version.release=$VERSION" \
    -o /image/usr/bin/ssm-gatewayd ./cmd/ssm-gatewayd
RUN mkdir -p /image/usr/share/doc/ssm-gatewayd && CGO_ENABLED=0 GOARCH=$TARGETARCH \
    scripts/notices.sh ./cmd/ssm-gatewayd >/image/usr/share/doc/ssm-gatewayd/THIRD-PARTY-NOTICES.txt
# Output that a slow client has not read yet overflows to /tmp.
RUN mkdir -m 1777 /image/tmp && mkdir /state

FROM scratch
COPY --from=build /image/ /
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /state /var/lib/ssm-gatewayd
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
EXPOSE 2222 9090
ENTRYPOINT ["/usr/bin/ssm-gatewayd"]
CMD ["serve"]
