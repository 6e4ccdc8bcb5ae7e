package gateway

import (
	"context"
	"errors"

	"go.uber.org/zap"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/migrate"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/pins"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
	"github.com/ssm-proxy/ssm-proxy/internal/login/pinfile"
)

// OpenStore returns the store that a configuration names. It uses no network.
func OpenStore(cfg *config.Config) (store.Store, error) {
	if !cfg.Store.InS3() {
		return store.Folder(cfg.StateDir), nil
	}
	awsConfig, err := awsconfig.Load(context.Background(), awsconfig.Options{Region: cfg.Region})
	if err != nil {
		return nil, err
	}
	return store.NewS3(awsConfig, cfg.Store.Bucket, cfg.Store.Prefix), nil
}

// checkStore refuses a bucket that can never work. One that is only out of reach does not stop
// the start, since listed keys work without it.
func checkStore(objects store.Store, logger *zap.Logger) (isUp bool, _ error) {
	bucket, inS3 := objects.(*store.S3)
	if !inS3 {
		return true, nil
	}
	err := bucket.Check(context.Background())
	if errors.Is(err, store.ErrUnusable) {
		return false, err
	}
	if err != nil {
		logger.Error("cannot use the store; starting without it", zap.Error(err))
	}
	return err == nil, nil
}

// begin makes sure that the store has an origin, before anything else that is signed reaches it. It returns the
// origin's id, the first time.
func (g *Gateway) begin(ctx context.Context) (string, error) {
	if g.hasBegun.Load() {
		return "", nil
	}
	origin, err := migrate.Begin(ctx, g.records)
	if err != nil && !signed.IsFault(err) {
		return "", err
	}
	g.hasBegun.Store(true)
	if err != nil {
		g.logger.Error("the store's origin is not to be believed, so nothing unsigned is; run verify", zap.Error(err))
		return "", nil
	}
	if err := g.records.Remember(origin); err != nil {
		g.logger.Error("cannot write to the state folder", zap.Error(err))
	}
	return origin.IDs[0], nil
}

// openRecords begins this run's history and its stretch of the audit log.
func (g *Gateway) openRecords(origin string) (err error) {
	if g.access.History, err = history.NewPublisher(g.records); err != nil {
		return err
	}
	// If the log takes nothing, the gateway is not ready, and says so.
	_ = g.access.WriteAudit(audit.Event{Kind: audit.Start, Replica: g.access.History.Name(), Origin: origin})
	g.noteConfig(g.firstConfig)
	g.access.History.SetConfig(g.status)
	if err := errors.Join(g.checkpoint(), g.access.History.Keep()); err != nil {
		g.logger.Error("cannot write the records", zap.Error(err))
	}
	return nil
}

// checkpoint signs the audit log's new lines, and sends that on its way to the store.
func (g *Gateway) checkpoint() error {
	head, err := g.access.Audit.Checkpoint()
	if err != nil || head == g.stored {
		return err
	}
	if err := g.access.Audit.QueueCheckpoint(g.records, head); err != nil {
		return err
	}
	g.stored = head
	return nil
}

func (g *Gateway) auditPin(key string, pin pinfile.Pin) {
	_ = g.access.WriteAudit(audit.Event{
		Kind: audit.Pin, Instance: pins.InstanceOf(key), Path: key, Key: ssh.FingerprintSHA256(pin.Keys[0]),
	})
}
