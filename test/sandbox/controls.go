package sandbox

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Outcomes of a Call that are not error codes.
const (
	OK      = "OK"
	Pending = "Pending"
	// Abandoned is a call whose client gave up while it hung.
	Abandoned = "Abandoned"
)

// Call is the record of one API call. Fields that do not apply are empty.
type Call struct {
	Operation Operation
	// Action is IAM's name for it.
	Action string
	// Time is when the call arrived.
	Time time.Time
	// Outcome is OK, Pending, Abandoned or the code of the error returned.
	Outcome string
	// AccessKey and Region are the signature's. Account and Caller, an ARN, say
	// whose it is, if it is good.
	Account   string
	Caller    string
	AccessKey string
	Region    string

	// Target is the instance, or else the role, key, image or task.
	Target    string
	SessionID string
	Document  string
	Port      string
	Host      string
	LocalPort string
	// Reason is StartSession's, or SendCommand's comment.
	Reason    string
	OSUser    string
	PublicKey string

	Filters []Filter
	// PageToken is empty for a listing's first page.
	PageToken string
	// Seconds is how long OpenTunnel's tunnel is to last.
	Seconds int
	// Latest is GetConsoleOutput's.
	Latest bool
	// Script is SendCommand's commands, joined by newlines, or a session's command.
	Script    string
	CommandID string

	// EncryptionContext is GenerateDataKey's.
	EncryptionContext map[string]string

	// These are AssumeRole's. On other calls RoleSessionName and SourceIdentity
	// are those of the caller's credentials.
	RoleSessionName string
	SourceIdentity  string
	ExternalID      string
}

// Failure is a way in which any call can fail, in its own service's words.
type Failure string

// The Failures.
const (
	Denied      Failure = "denied"
	ServerError Failure = "answered with 500"
	Throttled   Failure = "throttled"
	// CutReply lets the call take effect, and drops the connection half way through the reply.
	CutReply Failure = "cut short"
	// EmptyReply is status 200 with no body, as a broken proxy gives. The call has no effect.
	EmptyReply Failure = "answered with nothing"
	// RepeatedPage answers with a listing's first page and its token, whichever page is asked for.
	RepeatedPage Failure = "answered with the first page"
)

// Fault is what goes wrong with an operation. The fields apply in this order.
type Fault struct {
	// Hang holds calls until the fault is cleared or replaced. A call whose
	// client gives up first has no effect.
	Hang bool
	// Delay holds each call before it takes effect.
	Delay time.Duration
	// Failure, if set, is how each call fails.
	Failure Failure
	// Code, if set, fails each call with that error, and Message and Status.
	Code    string
	Message string
	// Status is the HTTP status. The default is 400.
	Status int
	// DelayReply holds the reply after the call has taken effect.
	DelayReply time.Duration
	// Times, if set, limits the fault to that many calls.
	Times int
	// Account and Region, if set, limit it to the calls that are signed for them.
	Account, Region string
	// When, if set, limits it to the calls for which it is true. It must not call the Sandbox.
	When func(Call) bool
}

type injection struct {
	Fault
	uses    int
	cleared chan struct{}
}

// controls is what a test has asked for, and what it can ask about.
type controls struct {
	mu       sync.Mutex
	calls    []Call
	denied   map[string]bool
	policy   func(Call) bool
	faults   map[Operation]*injection
	limiters map[Operation]*rate.Limiter
}

func newControls() controls {
	return controls{
		denied:   map[string]bool{},
		faults:   map[Operation]*injection{},
		limiters: map[Operation]*rate.Limiter{},
	}
}

// Calls returns the calls of the given operations, or of all, in the order of
// their arrival.
func (s *Sandbox) Calls(ops ...Operation) []Call {
	s.controls.mu.Lock()
	defer s.controls.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.controls.calls), func(c Call) bool {
		return len(ops) > 0 && !slices.Contains(ops, c.Operation)
	})
}

// Recording returns a function that gives the calls that have arrived since Recording was called.
func (s *Sandbox) Recording() func() []Call {
	s.controls.mu.Lock()
	defer s.controls.mu.Unlock()
	start := len(s.controls.calls)
	return func() []Call {
		s.controls.mu.Lock()
		defer s.controls.mu.Unlock()
		return slices.Clone(s.controls.calls[start:])
	}
}

// Deny refuses an IAM action, such as "ssm:StartSession", to everybody.
func (s *Sandbox) Deny(iamAction string) {
	s.controls.mu.Lock()
	defer s.controls.mu.Unlock()
	s.controls.denied[iamAction] = true
}

// Allow undoes Deny.
func (s *Sandbox) Allow(iamAction string) {
	s.controls.mu.Lock()
	defer s.controls.mu.Unlock()
	delete(s.controls.denied, iamAction)
}

// Enforce refuses the calls that a policy does not allow, of those in which IAM has a say.
// The policy must not call the Sandbox.
func (s *Sandbox) Enforce(allows func(Call) bool) {
	s.controls.mu.Lock()
	defer s.controls.mu.Unlock()
	s.controls.policy = allows
}

// Inject makes op suffer fault, in place of any earlier one, until Clear.
func (s *Sandbox) Inject(op Operation, fault Fault) {
	s.controls.mu.Lock()
	defer s.controls.mu.Unlock()
	if old := s.controls.faults[op]; old != nil {
		close(old.cleared)
	}
	s.controls.faults[op] = &injection{Fault: fault, cleared: make(chan struct{})}
}

// Clear undoes Inject, and lets hanging calls go on.
func (s *Sandbox) Clear(op Operation) { s.Inject(op, Fault{}) }

// Limit throttles op with a token bucket that starts full. A rate of 0 lifts
// the limit.
func (s *Sandbox) Limit(op Operation, perSecond float64, burst int) {
	s.controls.mu.Lock()
	defer s.controls.mu.Unlock()
	delete(s.controls.limiters, op)
	if perSecond > 0 {
		s.controls.limiters[op] = rate.NewLimiter(rate.Limit(perSecond), burst)
	}
}

// record notes a call as pending, and returns the function that completes it.
func (c *controls) record(call Call) (finish func(Call, *apiError)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	call.Outcome = Pending
	index := len(c.calls)
	c.calls = append(c.calls, call)
	return func(call Call, failure *apiError) {
		call.Outcome = OK
		if failure != nil {
			call.Outcome = failure.code
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.calls[index] = call
	}
}

func (c *controls) takeFault(call Call) injection {
	c.mu.Lock()
	defer c.mu.Unlock()
	fault := c.faults[call.Operation]
	if fault == nil || fault.Times > 0 && fault.uses >= fault.Times {
		return injection{}
	}
	if cmp.Or(fault.Account, call.Account) != call.Account || cmp.Or(fault.Region, call.Region) != call.Region {
		return injection{}
	}
	if fault.When != nil && !fault.When(call) {
		return injection{}
	}
	fault.uses++
	return *fault
}

// suffer applies the parts of a fault that come before the call's effect.
func (s *Sandbox) suffer(r *request, fault injection) *apiError {
	if fault.Hang {
		select {
		case <-fault.cleared:
		case <-r.Context().Done():
			return &apiError{http.StatusServiceUnavailable, Abandoned, "The client has gone."}
		}
	}
	s.sleep(fault.Delay)
	r.failure = fault.Failure
	switch fault.Failure {
	case Denied:
		return r.notAuthorized()
	case ServerError:
		return r.endpoint.service.refuse(broken, "Injected by the sandbox.")
	case Throttled:
		return r.endpoint.service.refuse(throttled, "Rate exceeded")
	case EmptyReply:
		return &apiError{http.StatusOK, string(EmptyReply), ""}
	case CutReply, RepeatedPage:
	}
	if fault.Code == "" {
		return nil
	}
	return &apiError{
		cmp.Or(fault.Status, http.StatusBadRequest), fault.Code, cmp.Or(fault.Message, "Injected by the sandbox."),
	}
}

// admit applies the rate limits and the IAM policy.
func (c *controls) admit(r *request) *apiError {
	c.mu.Lock()
	defer c.mu.Unlock()
	svc := r.endpoint.service
	if limiter := c.limiters[r.call.Operation]; limiter != nil && !limiter.Allow() {
		return svc.refuse(throttled, "Rate exceeded")
	}
	needsPermission := r.call.Caller != "" && r.call.Operation != GetCallerIdentity
	if c.denied[r.call.Action] || c.policy != nil && needsPermission && !c.policy(r.call) {
		return r.notAuthorized()
	}
	return nil
}

func (r *request) notAuthorized() *apiError {
	return r.endpoint.service.refuse(denied, fmt.Sprintf(
		"User: %s is not authorized to perform: %s on resource: %s "+
			"because no identity-based policy allows the %[2]s action",
		r.caller.arn, r.call.Action, cmp.Or(r.call.SessionID, r.call.Target, "*")))
}
