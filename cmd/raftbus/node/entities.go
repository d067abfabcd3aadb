package node

import (
	"context"
	"fmt"

	"raftbus/broker"
	"raftbus/broker/entities"
	"raftbus/fsm/model"
)

// readEntities returns the content of the entities file, or nil if there is none. The tier in
// force is not known yet, so a file is refused here only if no tier would take it.
func (n *Node) readEntities() ([]byte, error) {
	if n.config.EntitiesFile == "" {
		return nil, nil
	}
	content, err := entities.ReadFile(n.config.EntitiesFile)
	if err != nil {
		return nil, fmt.Errorf("--entities: %w", err)
	}
	for _, tier := range []model.Tier{model.Standard, model.Premium} {
		if _, err = entities.Parse(content, tier); err == nil {
			return content, nil
		}
	}
	return nil, fmt.Errorf("%s: %w", n.config.EntitiesFile, err)
}

func (s *service) applyEntities(ctx context.Context, content []byte) error {
	report, err := entities.Seed(ctx, s.broker.Unchecked(), content)
	if err != nil && broker.AsError(err).LacksMemory() {
		// The node must start, or nobody could empty it.
		s.log.Error("the entities file is not applied in full: make room, and then run `raftbus apply`", "file", s.node.config.EntitiesFile, "error", err)
		return nil
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.node.config.EntitiesFile, err)
	}
	for _, warning := range report.Warnings {
		// `raftbus dev` looks for these lines, to show them to its user.
		s.log.Warn("entities file", "warning", warning)
	}
	if len(report.Changes) > 0 {
		s.log.Info("applied the entities file", "file", s.node.config.EntitiesFile, "created", len(report.Changes))
	}
	return nil
}
