package replicas

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/balancer/base"
)

const balancerName = "gavel_replicas"

func init() { balancer.Register(base.NewBalancerBuilder(balancerName, pickerBuilder{}, base.Config{})) }

// journey is where one call has been. gRPC's own balancers cannot promise that a retry goes elsewhere.
type journey struct {
	avoided *avoided
	tried   []string
	// untried is whether the last pick left a replica that is connected and has not been tried, and
	// promising whether it left one that is not avoided either.
	untried, promising bool
}

type journeyKey struct{}

// avoided has the replicas that are connected but have let a call down, and until when.
type avoided struct{ until sync.Map }

func (a *avoided) add(address string, span time.Duration) {
	until := time.Now().Add(span)
	a.until.Store(address, until)
	time.AfterFunc(span, func() { a.until.CompareAndDelete(address, until) })
}

func (a *avoided) has(address string) bool {
	_, found := a.until.Load(address)
	return found
}

type replica struct {
	conn    balancer.SubConn
	address string
}

type pickerBuilder struct{}

func (pickerBuilder) Build(info base.PickerBuildInfo) balancer.Picker {
	if len(info.ReadySCs) == 0 {
		return base.NewErrPicker(balancer.ErrNoSubConnAvailable)
	}
	var connected picker
	for conn, about := range info.ReadySCs {
		connected = append(connected, replica{conn, about.Address.Addr})
	}
	return connected
}

type picker []replica

// Pick is random, since taking turns would send each of a call's two RPCs to the same one of two replicas every time.
func (p picker) Pick(info balancer.PickInfo) (balancer.PickResult, error) {
	j, ok := info.Ctx.Value(journeyKey{}).(*journey)
	if !ok {
		j = &journey{avoided: &avoided{}}
	}
	fresh := p.without(func(address string) bool { return slices.Contains(j.tried, address) })
	best := fresh.without(j.avoided.has)
	chosen := best[rand.N(len(best))]
	j.untried = len(fresh) > 1 && !slices.Contains(j.tried, chosen.address)
	j.promising = j.untried && len(best) > 1 && !j.avoided.has(chosen.address)
	j.tried = append(j.tried, chosen.address)
	return balancer.PickResult{SubConn: chosen.conn}, nil
}

// without leaves out the replicas that are worse, unless all are.
func (p picker) without(worse func(address string) bool) picker {
	if better := slices.DeleteFunc(slices.Clone(p), func(r replica) bool { return worse(r.address) }); len(better) > 0 {
		return better
	}
	return p
}
