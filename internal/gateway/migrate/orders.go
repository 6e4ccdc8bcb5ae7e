package migrate

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// orders are disconnections. Each has deleted sign-ins only in the store in which it was given.
type orders []history.Order

func (o orders) void(signIn policy.SignIn) bool {
	return slices.ContainsFunc(o, func(order history.Order) bool {
		return order.Disconnects() && order.User == signIn.User && !signIn.Since.After(order.Given)
	})
}

func (o orders) voidRecord(content []byte) bool {
	var signIn policy.SignIn
	return json.Unmarshal(content, &signIn) == nil && o.void(signIn)
}

// carryOrdersOver deletes the copies of sign-ins that have been voided in the folder. It returns the
// orders of both sides.
func carryOrdersOver(ctx context.Context, from, to store.Store) (orders, error) {
	inFolder, err := history.Orders.All(ctx, from)
	if err != nil {
		return nil, err
	}
	if len(inFolder) > 0 {
		if err := auth.VoidWhere(ctx, to, orders(inFolder).void); err != nil {
			return nil, fmt.Errorf("cannot void the sign-ins of those who were disconnected: %w", err)
		}
	}
	inStore, err := history.Orders.All(ctx, to)
	return slices.Concat(inFolder, inStore), err
}
