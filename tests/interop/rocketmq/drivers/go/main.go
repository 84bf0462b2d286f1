// Command driver serves the driver contract (see rocketmq/README.md) with rocketmq-client-go.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"sync"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"
)

const timeout = 20 * time.Second

// request holds the arguments of every verb. Each verb reads only its own.
type request struct {
	ID     int64
	Verb   string
	Client string
	Access access
	Group  string
	Topic  string

	Transactional bool
	Mode          string
	Messages      []message
	Queues        int

	Style      string
	Tags       string
	SQL        string
	Broadcast  bool
	Start      string
	StartTime  string `json:"start_time"`
	Greedy     bool
	RetriesMax int32 `json:"retries_max"`
	RetryLevel int   `json:"retry_level"`
}

type access struct {
	NameServers []string `json:"name_servers"`
	TLS         bool
	AccessKey   string `json:"access_key"`
	SecretKey   string `json:"secret_key"`
}

func (a access) resolver() primitive.NsResolver {
	return primitive.NewPassthroughResolver(a.NameServers)
}

func (a access) credentials() primitive.Credentials {
	return primitive.Credentials{AccessKey: a.AccessKey, SecretKey: a.SecretKey}
}

type client interface {
	Start() error
	Shutdown() error
}

var (
	clients  sync.Map
	printing sync.Mutex
	output   = json.NewEncoder(os.Stdout)
)

func main() {
	input := json.NewDecoder(os.Stdin)
	for {
		var req request
		if err := input.Decode(&req); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		go func() {
			if result, err := dispatch(req); err != nil {
				printLine(map[string]any{"id": req.ID, "error": err.Error()})
			} else {
				printLine(map[string]any{"id": req.ID, "result": result})
			}
		}()
	}
}

func report(client, event string, detail any) {
	printLine(map[string]any{"client": client, event: detail})
}

func printLine(line map[string]any) {
	printing.Lock()
	defer printing.Unlock()
	if err := output.Encode(line); err != nil {
		log.Fatal(err)
	}
}

func dispatch(req request) (any, error) {
	known, _ := clients.Load(req.Client)
	switch req.Verb {
	case "start_producer":
		return nil, start(req, newSender)
	case "start_consumer":
		return nil, start(req, newReceiver)
	case "stop":
		clients.Delete(req.Client)
		return nil, known.(client).Shutdown()
	case "answer_checks":
		known.(*sender).answersChecks.Store(true)
		return nil, nil
	case "create_topic":
		return nil, known.(*sender).createTopic(req)
	case "send":
		return known.(*sender).send(req)
	default:
		return nil, fmt.Errorf("unknown verb %q", req.Verb)
	}
}

func start(req request, build func(request) (client, error)) error {
	built, err := build(req)
	if err != nil {
		return err
	}
	clients.Store(req.Client, built)
	return built.Start()
}
