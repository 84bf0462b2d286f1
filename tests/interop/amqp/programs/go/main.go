// `tutorials PREFIX URL...`: the patterns of RabbitMQ's tutorials with amqp091-go. See the README.
package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"os"
	"strconv"

	amqp "github.com/rabbitmq/amqp091-go"
)

const end = "end"

var (
	prefix, urls = os.Args[1], os.Args[2:]
	connections  int
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func next(deliveries <-chan amqp.Delivery) amqp.Delivery {
	delivery, isOpen := <-deliveries
	if !isOpen {
		log.Panic("the consumer has ended")
	}
	return delivery
}

type client struct {
	*amqp.Channel
	connection *amqp.Connection
}

func connect() client {
	connection := must(amqp.Dial(urls[connections%len(urls)]))
	connections++
	return client{must(connection.Channel()), connection}
}

func (c client) declare(name string) amqp.Queue {
	return must(c.QueueDeclare(prefix+"-"+name, true, false, false, false, nil))
}

func (c client) subscribe() (string, <-chan amqp.Delivery) {
	queue := must(c.QueueDeclare("", false, false, true, false, nil)).Name
	return queue, must(c.Consume(queue, "", true, false, false, false, nil))
}

func (c client) work(name string) <-chan amqp.Delivery {
	check(c.Qos(1, 0, false))
	return must(c.Consume(c.declare(name).Name, "", false, false, false, false, nil))
}

func (c client) publish(exchange, key string, message amqp.Publishing) *amqp.DeferredConfirmation {
	return must(c.PublishWithDeferredConfirmWithContext(context.Background(), exchange, key, false, false, message))
}

func persistent(body string) amqp.Publishing {
	return amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(body)}
}

func workQueue() {
	boss := connect()
	queue := boss.declare("tasks").Name
	for number := range 4 {
		boss.publish("", queue, persistent(fmt.Sprint("task-", number)))
	}

	slow := connect()
	fmt.Println("work slow", string(next(slow.work("tasks")).Body))
	tasks := connect().work("tasks")
	for done := 1; done <= 4; done++ {
		task := next(tasks)
		if task.Redelivered {
			task.Body = append(task.Body, '*')
		}
		fmt.Println("work quick", string(task.Body))
		check(task.Ack(false))
		if done == 3 {
			check(slow.connection.Close())
		}
	}
}

// Each subscriber is its name, and then its binding keys.
func broadcast(kind string, subscribers [][]string, keys ...string) {
	exchange := prefix + "-" + kind
	join := func() client {
		c := connect()
		check(c.ExchangeDeclare(exchange, kind, true, false, false, false, nil))
		return c
	}
	var streams []<-chan amqp.Delivery
	for _, subscriber := range subscribers {
		c := join()
		queue, deliveries := c.subscribe()
		for _, pattern := range append(subscriber[1:], end) {
			check(c.QueueBind(queue, pattern, exchange, false, nil))
		}
		streams = append(streams, deliveries)
	}

	publisher := join()
	for _, key := range append(keys, end) {
		publisher.publish(exchange, key, amqp.Publishing{Body: []byte(key)})
	}

	for index, deliveries := range streams {
		for it := next(deliveries); string(it.Body) != end; it = next(deliveries) {
			fmt.Println(kind, subscribers[index][0], string(it.Body))
		}
	}
}

func rpc() {
	server := connect()
	requests := server.work("rpc")
	go func() {
		for request := range requests {
			number := must(strconv.Atoi(string(request.Body)))
			square := fmt.Append(nil, number*number)
			server.publish("", request.ReplyTo, amqp.Publishing{CorrelationId: request.CorrelationId, Body: square})
			check(request.Ack(false))
		}
	}()

	caller := connect()
	callback, replies := caller.subscribe()
	for _, number := range []string{"3", "12"} {
		id := rand.Text()
		caller.publish("", prefix+"-rpc", amqp.Publishing{ReplyTo: callback, CorrelationId: id, Body: []byte(number)})
		reply := next(replies)
		for reply.CorrelationId != id {
			reply = next(replies)
		}
		fmt.Println("rpc", number, string(reply.Body))
	}
}

func confirms() {
	c := connect()
	queue := c.declare("confirms").Name
	check(c.Confirm(false))
	publishAndWait := func(count int) {
		var outstanding []*amqp.DeferredConfirmation
		for range count {
			outstanding = append(outstanding, c.publish("", queue, persistent("body")))
		}
		for _, confirmation := range outstanding {
			if !confirmation.Wait() {
				log.Panic("a message was nacked")
			}
		}
	}

	for range 10 {
		publishAndWait(1)
	}
	fmt.Println("confirms alone", c.declare("confirms").Messages)
	publishAndWait(500)
	fmt.Println("confirms streamed", c.declare("confirms").Messages)
}

func main() {
	workQueue()
	broadcast("fanout", [][]string{{"first"}, {"second"}}, "one", "two")
	broadcast("direct", [][]string{{"errors", "error"}, {"all", "info", "error"}}, "info", "debug", "error")
	broadcast("topic", [][]string{{"kernel", "kernel.#"}, {"urgent", "*.error", "kernel.*"}},
		"kernel.error", "cron.error", "cron.info", "kernel.disk.error")
	rpc()
	confirms()
}
