package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"

	"raftbus/broker"
	"raftbus/cluster"
	"raftbus/fsm/model"
)

// maxBackups bounds the snapshots that downloads keep on the disk.
const maxBackups = 2

// Leader is the answer to a transfer of leadership.
type Leader struct {
	Leader string `json:"leader"`
}

// Resumed is the answer to POST /$api/resume.
type Resumed struct {
	WasHeld bool `json:"wasHeld"`
}

// download is an answer that writes itself, since it is too large to be encoded in one piece.
type download func(http.ResponseWriter)

// handleOperations serves what acts on the cluster as a whole. All of it needs the Manage right on the namespace.
func (s *server) handleOperations() {
	s.operation("remove-node", func(ctx context.Context, name string) (any, error) { // name
		return struct{}{}, s.removeNode(ctx, name)
	})
	s.operation("transfer-leadership", func(ctx context.Context, name string) (any, error) { // name, or none -> Leader
		if err := s.Cluster.TransferLeadership(ctx, name); err != nil || name != "" {
			return Leader{name}, err
		}
		// Once this node has had a command applied, it knows who leads.
		if err := s.Cluster.Barrier(ctx); err != nil {
			return nil, err
		}
		return Leader{s.Cluster.Status(ctx).Leader}, nil
	})
	s.operation("finalize-upgrade", func(ctx context.Context, _ string) (any, error) { // -> cluster.Upgrade
		return s.Cluster.FinalizeUpgrade(ctx)
	})
	s.operation("resume", func(ctx context.Context, _ string) (any, error) { // -> Resumed
		held, err := s.Cluster.ResumeTimers(ctx)
		return Resumed{held}, err
	})
	backups := make(chan struct{}, maxBackups)
	s.operation("backup", func(ctx context.Context, _ string) (any, error) { // -> the file
		return s.backup(ctx, backups)
	})
}

func (s *server) operation(action string, run func(ctx context.Context, name string) (any, error)) {
	s.handle(http.MethodPost, action, strictly(func(caller *broker.Client, r *http.Request) (any, error) {
		if err := caller.Credentials.CheckWithBarrierIfRefused(r.Context(), model.Path{}, model.ManageRight); err != nil {
			return nil, err
		}
		answer, err := run(r.Context(), nameOf(r))
		return auditOutcome(caller, action, cmp.Or(nameOf(r), "cluster"), answer, err)
	}, "name"))
}

// auditOutcome logs a request whether or not it succeeded, since one that failed may have changed something too.
func auditOutcome(caller *broker.Client, action, target string, answer any, err error) (any, error) {
	const longestLogged = 100
	target = target[:min(len(target), longestLogged)]
	if err == nil {
		caller.Audit(action, target)
		return answer, nil
	}
	caller.Audit(action, target, "error", err)
	if _, worded := errors.AsType[*model.Error](err); worded || errors.Is(err, cluster.ErrUnavailable) {
		return nil, err
	}
	return nil, model.Errorf(model.Conflict, "%v", err)
}

func (s *server) backup(ctx context.Context, slots chan struct{}) (download, error) {
	select {
	case slots <- struct{}{}:
	default:
		return nil, model.Errorf(broker.Busy, "This node is serving %d backups already.", maxBackups)
	}
	backup, err := s.Cluster.Backup(ctx)
	if err != nil {
		<-slots
		return nil, err
	}
	return func(w http.ResponseWriter) {
		defer func() { _, _ = backup.Close(), <-slots }()
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Content-Length", strconv.FormatInt(backup.Size, 10))
		_, _ = backup.WriteTo(w) // After a failure the client finds the file cut short.
	}, nil
}
