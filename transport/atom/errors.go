package atom

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"raftbus/broker"
	"raftbus/fsm/model"
)

// refusals maps the broker's codes to Service Bus's HTTP status and, where SDKs read one, its subcode.
var refusals = map[model.Code]struct{ status, subCode int }{
	model.InvalidArgument:  {http.StatusBadRequest, 40000},
	model.OutOfRange:       {http.StatusBadRequest, 40000},
	model.NotAllowed:       {http.StatusBadRequest, 40000},
	broker.Unauthorized:    {http.StatusUnauthorized, 0},
	model.QuotaExceeded:    {http.StatusForbidden, 0},
	model.EntityDisabled:   {http.StatusForbidden, 0},
	broker.MessageTooLarge: {http.StatusForbidden, 0},
	model.NotFound:         {http.StatusNotFound, 40400},
	model.MessageLockLost:  {http.StatusNotFound, 0},
	model.SessionLockLost:  {http.StatusNotFound, 0},
	model.MessageNotFound:  {http.StatusNotFound, 0},
	model.AlreadyExists:    {http.StatusConflict, 40900},
	model.Conflict:         {http.StatusConflict, 40901},
	broker.Timeout:         {http.StatusServiceUnavailable, 0},
	broker.Busy:            {http.StatusServiceUnavailable, 0},
	broker.Detached:        {http.StatusServiceUnavailable, 0},
}

// BadRequest gives a fault in a request's content the code that SendError needs.
func BadRequest(err error) error {
	if tooLarge, is := errors.AsType[*http.MaxBytesError](err); is {
		return model.Errorf(broker.MessageTooLarge, "The request body exceeds the limit of %d bytes.", tooLarge.Limit)
	}
	if refusal, is := errors.AsType[*broker.Error](err); is {
		return refusal
	}
	return model.Errorf(model.InvalidArgument, "%s", err)
}

// SendError answers with Service Bus's status and error body for an error of the broker.
func SendError(response http.ResponseWriter, err error) {
	refusal := broker.AsError(err)
	switch known, found := refusals[refusal.Code]; {
	case !found:
		SendStatus(response, http.StatusInternalServerError, refusal.Text)
	case known.subCode != 0:
		SendStatus(response, known.status, fmt.Sprintf("SubCode=%d. %s", known.subCode, refusal.Text))
	default:
		SendStatus(response, known.status, refusal.Text)
	}
}

// SendStatus answers with Service Bus's error body.
func SendStatus(response http.ResponseWriter, status int, detail string) {
	send(response, response, status, "application/xml; charset=utf-8", func(w *writer) {
		w.nest("Error", func() {
			w.number("Code", int64(status))
			w.text("Detail", detail+" Timestamp:"+time.Now().UTC().Format("2006-01-02T15:04:05"))
		})
	})
}

var subscriptionOperations = map[resource]map[string]string{
	subscriptionList: {http.MethodGet: "EnumerateSubscriptions"},
	oneSubscription:  {http.MethodGet: "GetSubscription", http.MethodPut: "CreateOrUpdateSubscription", http.MethodDelete: "DeleteSubscription"},
	ruleList:         {http.MethodGet: "EnumerateRules", http.MethodPut: "CreateOrUpdateRule"},
	oneRule:          {http.MethodGet: "GetRule", http.MethodPut: "CreateOrUpdateRule", http.MethodDelete: "DeleteRule"},
}

// lackOfRights puts Service Bus's words for the operation before the broker's explanation.
func lackOfRights(method string, target resource, explanation error) error {
	words := "Manage,EntityRead claims required for this operation."
	switch operation := subscriptionOperations[target][method]; {
	case operation != "":
		// Service Bus has this text in its status line, which net/http cannot set.
		words = fmt.Sprintf("401 SubCode=40100: Unauthorized : Unauthorized access for '%s' operation.", operation)
	case method == http.MethodPut:
		words = "Authorization failed for specified action: Manage,EntityWrite."
	case method == http.MethodDelete:
		words = "Authorization failed for specified action: Manage,EntityDelete."
	}
	return model.Errorf(broker.Unauthorized, "%s %s", words, explanation)
}
